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
    """Only this many items. A larger limit keeps them, and adds more."""
    where: tuple[str, ...] = ()
    """Only items with COLUMN=VALUE."""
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
    """The model that judges rubrics, and settles unclear readings."""
    fail_under: tuple[str, ...] = ()
    """Exit 4 if a model scores under [FIELD=]SCORE, or macro_f1=SCORE."""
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
    """Comma-separated: a name, name@effort, a glob, run:NAME, or all."""
    without: tuple[str, ...] = ()
    """Models to leave out."""
    set: tuple[str, ...] = ()
    """Run each model at each of these values, as in temperature=0,0.7."""
    system: str | None = None
    """The system text, in place of the suite's."""
    prompt: str | None = None
    """A template over the columns, as in "Translate: {{ question }}"."""
    columns: tuple[str, ...] = ()
    """Your names for the columns, as in prompt=Task,target=Solution."""
    user: str | None = None
    """The model that plays the simulated user. Default: the judge."""
    repeats: int = 1
    """How often to ask each item."""
    batch: bool = False
    """Use batch APIs where there are any: half price, within a day."""
    fresh: bool = False
    """Ask again although replies are cached."""
    wait: bool = False
    """Sleep through a pause whose end is known."""
    margin: float = DEFAULT_MARGIN
    """The plan says what it takes to detect this difference in score."""
    dry_run: bool = False
    """Print the plan and stop."""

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
    """Use the judge's batch API: half price, within a day."""
    wait: bool = False
    """Sleep through a pause whose end is known."""
    dry_run: bool = False
    """Print the plan and stop."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.criterion.strip():
            raise InputError("--criterion is empty. Say what makes a reply better, or drop it.")


@dataclass(frozen=True)
class ResumeOptions:
    budget: float | None = None
    """The run's new budget in all, in USD."""
    judge: str | None = None
    """The model that settles unclear readings."""
    detach: bool = False
    """Go on in the background."""
    wait: bool = False
    """Sleep through a pause whose end is known."""
    fail_under: tuple[str, ...] = ()
    """Exit 4 if a model scores under [FIELD=]SCORE."""


def nanousd(budget_usd: float) -> int:
    if not 0 <= budget_usd <= _MOST_USD:
        raise InputError(f"--budget {budget_usd:g}: write US dollars, from 0 to {_MOST_USD:,}.")
    return round(budget_usd * 1e9)
