"""The options of a run: the same on the command line, on the web and in Python."""

from dataclasses import dataclass
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.runner.analysis.intervals import DEFAULT_MARGIN
from evalq.runner.runs.tags import parse_tags
from evalq.runner.suites.changes import Changes

DEFAULT_BUDGET_USD = 100.0

_MOST_USD = 1_000_000  # Scripts count nano-dollars in doubles, exact to $9M.
_MOST_REPEATS = 1000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those that a run, a grading of given replies and a duel all have."""

    name: str | None = None
    """A name for the run."""
    limit: int | None = None
    """Use only this many items. A larger limit includes the same items, and adds more."""
    where: tuple[str, ...] = ()
    """Use only the items with COLUMN=VALUE."""
    budget: float | None = None
    """The most to spend, in USD. Default: 100."""
    simulate: bool = False
    """Call only simulated models. Needs no API key."""

    def __post_init__(self) -> None:
        nanousd(self.budget_usd)
        if self.limit is not None and self.limit < 1:
            raise InputError(f"--limit {self.limit}: write a number of items, 1 or more.")

    @property
    def has_budget(self) -> bool:
        """Whether the user has set one. Only then is a model with no price refused."""
        return self.budget is not None

    @property
    def budget_usd(self) -> float:
        return DEFAULT_BUDGET_USD if self.budget is None else self.budget


@dataclass(frozen=True, kw_only=True)
class GradeOptions(Options):
    items: Path | None = None
    """Use these items instead of the suite's."""
    judge: str | None = None
    """The model that grades rubrics, and decides replies that the graders find unclear."""
    fail_under: tuple[str, ...] = ()
    """Exit with status 4 if a model scores under SCORE, FIELD=SCORE or macro_f1=SCORE."""
    grade: str | None = None
    """The grader, such as number or contains. Default: one that suits each expected answer."""
    tag: tuple[str, ...] = ()
    """Label the run with NAME=VALUE, such as step=300, for `evalq trend`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_tags(self.tag)

    @property
    def tags(self) -> dict[str, str]:
        return parse_tags(self.tag)

    @property
    def changes(self) -> Changes:
        return Changes(self.grade)


@dataclass(frozen=True, kw_only=True)
class RunOptions(GradeOptions):
    models: tuple[str, ...]
    """The models, separated by commas. Each is a name, name@effort, a glob, run:NAME or all."""
    without: tuple[str, ...] = ()
    """Models to leave out."""
    set: tuple[str, ...] = ()
    """Run each model at each value of a setting, as in temperature=0,0.7."""
    system: str | None = None
    """The system prompt, in place of the suite's."""
    prompt: str | None = None
    """The prompt, as a template that names columns, as in "Translate: {{ question }}"."""
    columns: tuple[str, ...] = ()
    """Your names for the columns, as in prompt=Task,target=Solution."""
    user: str | None = None
    """The model that plays the simulated user. Default: the judge."""
    repeats: int = 1
    """How many times to ask each item."""
    batch: bool = False
    """Use the providers' batch APIs, which cost half as much and can take a day."""
    fresh: bool = False
    """Ignore cached replies, and call the models again."""
    wait: bool = False
    """If a limit such as a daily quota pauses the run, wait until it resets."""
    margin: float = DEFAULT_MARGIN
    """The gap in score that you want to detect. The plan says how many items that needs."""
    dry_run: bool = False
    """Print the plan and its estimated cost, and call no model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.repeats <= _MOST_REPEATS:
            raise InputError(f"--repeats {self.repeats}: write 1 to {_MOST_REPEATS}.")

    @property
    def changes(self) -> Changes:
        return Changes(self.grade, self.system, self.prompt, self.columns)


@dataclass(frozen=True, kw_only=True)
class DuelOptions(Options):
    judge: str | None = None
    """The model that says which reply is better."""
    criterion: str = "It does what the question asks: correctly first, then usefully and clearly."
    """What makes a reply better."""
    models: tuple[str, ...] = ()
    """Only these of the runs' models, comma-separated."""
    batch: bool = False
    """Use the judge's batch API, which costs half as much and can take a day."""
    wait: bool = False
    """If a limit such as a daily quota pauses the run, wait until it resets."""
    dry_run: bool = False
    """Print the plan and its estimated cost, and call no model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.criterion.strip():
            raise InputError("--criterion is empty. Say what makes a reply better, or drop it.")


@dataclass(frozen=True)
class ResumeOptions:
    budget: float | None = None
    """The run's new budget in USD, including what it has already spent."""
    judge: str | None = None
    """The model that decides replies that the graders find unclear."""
    detach: bool = False
    """Continue in the background."""
    wait: bool = False
    """If a limit such as a daily quota pauses the run, wait until it resets."""
    fail_under: tuple[str, ...] = ()
    """Exit with status 4 if a model scores under SCORE, or under FIELD=SCORE."""


def nanousd(budget_usd: float) -> int:
    if not 0 <= budget_usd <= _MOST_USD:
        raise InputError(f"--budget {budget_usd:g}: write US dollars, from 0 to {_MOST_USD:,}.")
    return round(budget_usd * 1e9)
