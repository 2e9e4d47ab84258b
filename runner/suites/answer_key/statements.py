"""Builds the statements that a judge checks: ready-made ones, scales, and quotes from `extra`."""

from collections.abc import Container
from typing import Any, NoReturn

from jinja2.defaults import DEFAULT_NAMESPACE

from evalq.providers.errors import InputError
from evalq.providers.toml_files import suggest
from evalq.runner.columns import Columns
from evalq.runner.suites.tabular.tables import Row
from evalq.runner.suites.templating.jinja import UnusableError
from evalq.runner.suites.templating.templates import Templates, is_template, names_in
from evalq.workers.judging import quotation

# These texts are part of verdicts' cache keys, so rewording one makes users pay again.
READY = {
    "supported_by_context": (
        "Every factual claim in the answer is stated in the context below, or follows from it. "
        "A claim that is true but not in the context is not supported. Saying that the context "
        "does not tell is no such claim."
    ),
    "context_holds_answer": (
        "The context below holds what is needed to answer the question rightly (as the reference "
        "does, if there is one). Mark the context alone, whatever the answer says."
    ),
}

_MOST_RATINGS = 101


class _Awaited:
    """A placeholder for a value that arrives only with the reply. A template can only print it."""

    def __init__(self, name: str, quoted: dict[str, None]) -> None:
        self._name, self._quoted = name, quoted

    def __str__(self) -> str:
        self._quoted[self._name] = None
        return quotation(self._name)

    def _refuse(self, *_: object) -> NoReturn:
        raise UnusableError(
            f"`{self._name}` comes with the reply, so it can only be quoted whole. Write "
            f"{quotation(self._name)}; a list of texts is joined by blank lines"
        )

    __bool__ = __iter__ = __len__ = __getitem__ = __eq__ = __add__ = __radd__ = _refuse
    __hash__ = object.__hash__


class _AnyExtra:
    def __init__(self, quoted: dict[str, None]) -> None:
        self._quoted = quoted

    def __getitem__(self, name: str) -> _Awaited:
        return _Awaited(name, self._quoted)


class Statements:
    def __init__(self, templates: Templates) -> None:
        self._templates = templates
        self._quoted: dict[str, None] = {}
        self._names: dict[str, set[str]] = {}
        self.kept: Container[str] = ()  # Names that may be written without `extra.` in front.

    def take_quoted(self) -> tuple[str, ...]:
        """Return and reset the names in `extra` that statements have quoted since the last call."""
        quoted, self._quoted = tuple(self._quoted), {}
        return quoted

    def render(self, template: object, row: Row, key: str) -> Any:
        """Render a statement. If a column and a value in `extra` share a name, the column wins."""
        if not (isinstance(template, str) and is_template(template)):
            return self._templates.value(template, row, key)
        if template not in self._names:
            self._names[template] = set(names_in(template)).difference(DEFAULT_NAMESPACE)
        awaited = {
            name: _AnyExtra(self._quoted) if name == "extra" else _Awaited(name, self._quoted)
            for name in self._names[template]
            if (name == "extra" or name in self.kept) and not row.columns.has(name)
        }
        if not awaited:
            return self._templates.value(template, row, key)
        return self._templates.text(
            template, row._replace(columns=Columns(row.columns | awaited)), key
        )

    def criterion(self, table: Any, row: Row, *, is_own: bool) -> Any:
        """Fill in a criterion. A suite's criteria are templates, but an item's are plain text."""
        if not isinstance(table, dict):
            return table
        if not is_own:
            table = {
                name: self.render(value, row, "criteria")
                if name == "judge"
                else self._templates.value(value, row, "criteria")
                for name, value in table.items()
            }
        if "ready" in table:
            rest, statement, context = ready(table, f"{row.place}, criteria")
            self._quoted[context] = None
            table = {"name": table["ready"], "judge": statement} | rest
        return with_scale(table, f"{row.place}, criteria")


def ready(table: dict[str, Any], place: str) -> tuple[dict[str, Any], str, str]:
    """Expand `ready`: return the other settings, the statement, and the name that it quotes."""
    name, context = str(table["ready"]), str(table.get("context", "context"))
    if name not in READY:
        raise InputError(
            f"{place}: there is no ready-made criterion `{name}`. {suggest(name, READY)}"
        )
    if not context.isidentifier():
        raise InputError(f"{place}: `context` takes a name in `extra`, such as sources.")
    rest = {key: value for key, value in table.items() if key not in ("ready", "context")}
    return rest, f"{READY[name]}\n\n<context>\n{quotation(context)}\n</context>", context


def with_scale(table: dict[str, Any], place: str) -> dict[str, Any]:
    """Turn `scale` into a table of ratings. A list is numbered from 1, and a table may skip."""
    if "scale" not in table:
        return table
    written = table["scale"]
    try:
        pairs = enumerate(written, 1) if isinstance(written, list) else written.items()
        scale = dict(sorted((int(rating), words) for rating, words in pairs))
    except (AttributeError, TypeError, ValueError):
        scale = {}
    if len(scale) < 2 or max(scale) - min(scale) >= _MOST_RATINGS:
        raise InputError(
            f'{place}: write `scale` as descriptions from worst to best, as in ["wrong", "partly '
            f'right", "right"], or as {{ 1 = "…", 5 = "…" }}, with 2 to {_MOST_RATINGS} ratings.'
        )
    if table.get("grade") != "judge" and not table.get("judge"):
        raise InputError(f"{place}: only a judge rates on a `scale`. Remove it.")
    return table | {"scale": scale}
