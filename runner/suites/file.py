"""Finds and reads `suite.toml`, with the suites that it extends."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field

from evalq.providers.errors import InputError
from evalq.providers.model import Params
from evalq.providers.toml_files import checked, merged, nearest, read_toml
from evalq.providers.typed_paths import typed_path
from evalq.runner.agents.settings import AgentSettings
from evalq.runner.columns import column_pairs
from evalq.runner.grading.graders import options_for
from evalq.runner.grading.spec import Rate, Share, WhenUnclear
from evalq.runner.suites.bare import BareFile
from evalq.runner.suites.built_in import built_in_folders, built_in_names
from evalq.runner.suites.changes import Changes
from evalq.runner.suites.other_tools import refuse_another_tools_file
from evalq.runner.suites.reach import Reach
from evalq.runner.suites.tabular.tables import OTHER_SUFFIXES, SUFFIXES, GivenRows
from evalq.runner.suites.templating.templates import names_in, texts_in

INPUT = "{{ input }}"  # With this prompt, the column may hold a whole thread of messages.

_MOST_EXTENDED = 10


class Turn(Struct, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Wording(Struct, forbid_unknown_fields=True):
    """The prompt settings that a variant may replace."""

    prompt: str | None = None
    system: str | None = None
    messages: list[Turn] | str | None = None  # A string names a column that holds the thread.


class Shots(Struct, forbid_unknown_fields=True):
    source: str = field(name="from")
    n: Annotated[int, Meta(ge=0, le=1000)]
    answer: str  # A template, or a column.


class SuiteFile(Wording, forbid_unknown_fields=True):
    name: str = ""
    version: Annotated[int, Meta(ge=1, le=10**6)] = 1
    description: str = ""
    extends: str | None = None
    items: str | None = None
    id: str | None = None
    generator: str | None = None
    generator_version: int | None = None
    seed: int | None = None
    files: list[str] | str = []
    images: list[str] | str = []  # Another name for `files`.
    columns: dict[str, Any] = {}  # Templates that add columns to each row, or replace them.
    schema: str | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop: list[str] | None = None
    effort: str | None = None
    params: dict[str, Any] = {}
    slices: list[str] = []
    ignore_pasted: list[str] = []
    cluster: str | None = None
    turns: list[str] | str | None = None  # A string names a column.
    tools: list[dict[str, Any]] | str = []  # A string names a JSON file or a column.
    judge: str | None = None
    unclear: WhenUnclear = "range"
    pass_at: Share | None = None
    pass_at_k: list[Annotated[int, Meta(ge=1, le=1000)]] = []
    shots: Shots | None = None
    shuffle: str | None = None
    criteria: list[dict[str, Any]] = []
    fields: dict[str, dict[str, Any]] = {}
    checks: dict[str, dict[str, Any]] = {}
    variants: dict[str, Wording] = {}
    rates: dict[str, Rate] = {}
    scenario: list[str | dict[str, Any]] | str | dict[str, Any] = []
    agent: AgentSettings | None = None

    def __post_init__(self) -> None:
        """Each of the shell's scripts is a check, which `[checks.NAME]` may give a weight."""
        for name in self.agent.shell.checks if self.agent and self.agent.shell else ():
            if self.checks.get(name, {}).get("grade", "shell") != "shell":
                raise ValueError(f"`{name}` is in both [checks] and [agent.shell]. Rename one")
            self.checks[name] = self.checks.get(name, {}) | {"grade": "shell", "script": name}

    @property
    def image_columns(self) -> dict[str, bool]:
        """The columns that hold images or PDFs, and whether each is optional, as `image?` is."""
        images, files = ([it] if isinstance(it, str) else it for it in (self.images, self.files))
        named = images + [column for column in files if column not in images]
        return {column.removesuffix("?"): column.endswith("?") for column in named}


class Source(NamedTuple):
    path: Path
    file: SuiteFile
    folders: list[Path]  # The suite's folder, then those of the suites that it extends.
    columns: set[str]  # Columns that the suite may read, used to find the header row.
    reach: Reach
    copies: Mapping[str, str] = {}  # From --columns: the suite's name for a column, and the items'.
    bare: BareFile | None = None  # Set if the suite is only a file of items.

    def find(self, name: str) -> Path:
        """Find a file or glob that the suite names. If it is nowhere, use the suite's folder."""
        places = (folder / name for folder in self.folders)
        there = (
            it for it in places if it.exists() or ("*" in name and any(it.parent.glob(it.name)))
        )
        return self.allowed(name, next(there, self.folders[0] / name))

    def allowed(self, name: str, path: Path) -> Path:
        """Return `path`, or refuse it if it is outside the folders that the suite may read."""
        return path if name in self.reach.typed else self.reach.check(path, self.path)

    @property
    def params(self) -> Params:
        names = ("max_output_tokens", "temperature", "top_p", "stop", "effort")
        given = {name: value for name in names if (value := getattr(self.file, name)) is not None}
        return checked(given | self.file.params, Params, str(self.path))


def locate(reference: str, base: Path = Path()) -> Path:
    """Find a suite's file. One in the working folder wins over a built-in one of the same name."""
    path = base / typed_path(reference)
    if (path / "suite.toml").is_file():
        return path / "suite.toml"
    if path.is_file():
        return path
    if built_in := built_in_folders(reference):
        return built_in[0] / "suite.toml"
    if path.is_dir():
        raise InputError(f"{path} has no suite.toml. `evalq init {path}` writes one.")
    meant = nearest(reference, built_in_names())
    advice = f"Did you mean `{meant}`?" if meant else "Check the path, or see `evalq suites`."
    raise InputError(f"There is no suite, folder or file {reference}. {advice}")


def read_source(
    reference: str | dict[str, Any],
    changes: Changes = Changes(),  # noqa: B008
    items: Path | GivenRows | None = None,
) -> Source:
    """Read a suite from its name or path, or from a dict that stands for a suite.toml."""
    typed: set[str] = set()
    bare = None
    if isinstance(reference, str):
        refuse_another_tools_file(reference)
    if isinstance(reference, dict):
        path = Path("suite")
        # Any string in it may be a path that the user typed, perhaps as `FILE:FUNCTION`.
        typed = {name for text in texts_in(reference) for name in (text, text.partition(":")[0])}
        table, folders = _with_bases(path, {"name": "suite"} | reference, Reach([Path()], typed))
    elif (path := locate(reference)).suffix.lower() == ".toml":
        reach = Reach([path.parent])
        if path != typed_path(reference):  # The user named only its folder.
            reach.check(path, reference)
        table, folders = _with_bases(path, read_toml(path), reach)
        table.setdefault("name", path.resolve().parent.name)
    elif path.suffix.lower() in (*SUFFIXES, *OTHER_SUFFIXES):
        name, typed = Path(path.name.removesuffix(".gz")).stem, {path.name}
        is_one_file = isinstance(items, GivenRows) or (items and items.is_file())
        bare = BareFile(items if items and is_one_file else path, changes)
        table, folders = {"name": name, "items": path.name, **bare.table()}, [path.parent]
    else:
        raise InputError(
            f"{path} is not a suite. Name a suite.toml, or a file of items such as a CSV."
        )
    own = changes.settings(table, path)
    _drop_unfit_options(table.get("checks"), own.get("checks"))
    file = checked(table := merged(table, own), SuiteFile, str(path))
    copies = bare.copies if bare else column_pairs(changes.columns)
    if copies and file.generator and not items:
        raise InputError(f"--columns is for a file of items, but {path} makes its own. Drop it.")
    columns = _named_columns(file) | {*names_in(table), *copies.values()}
    columns |= bare.header_names if bare else set()
    return Source(path, file, folders, columns, Reach(folders, typed), copies, bare)


def _named_columns(file: SuiteFile) -> set[str]:
    rules = file.fields | file.checks
    named: list[object] = [
        "id",
        "criteria",
        "reference",
        file.messages,
        *file.image_columns,
        *file.slices,
    ]
    named += [file.id, file.shuffle, file.turns, file.tools, file.cluster]
    named += [file.agent and file.agent.solution]
    named += [rule.get("expected", name) for name, rule in rules.items()]
    return {part for name in named if isinstance(name, str) for part in (name, name.split(".")[0])}


def _with_bases(
    path: Path, table: dict[str, Any], reach: Reach, depth: int = _MOST_EXTENDED
) -> tuple[dict[str, Any], list[Path]]:
    if not isinstance(table.get("extends"), str):
        return table, [path.parent]
    if not depth:
        raise InputError(
            f"{path}: `extends` goes round in a circle. Remove it from one of the suites."
        )
    extended = locate(table["extends"], path.parent)
    if table["extends"] in reach.typed:
        reach = Reach([extended.parent])
    else:
        reach.check(extended, f"{path}, `extends`")
    base, folders = _with_bases(extended, read_toml(extended), reach, depth - 1)
    base.pop("name", None)
    base.pop("version", None)
    if table.keys() & {"items", "generator"}:
        base = {key: value for key, value in base.items() if key not in ("items", "generator")}
    for section in ("fields", "checks"):
        _drop_unfit_options(base.get(section), table.get(section))
    return merged(base, table), [path.parent, *folders]


def _drop_unfit_options(inherited: Any, own: Any) -> None:
    """When a suite overrides a check's grader, drop inherited options that the new one lacks."""
    for name, check in own.items() if isinstance(inherited, dict) and isinstance(own, dict) else ():
        if isinstance(check, dict) and "grade" in check and isinstance(inherited.get(name), dict):
            taken = options_for(str(check["grade"]))
            inherited[name] = {key: it for key, it in inherited[name].items() if key in taken}
