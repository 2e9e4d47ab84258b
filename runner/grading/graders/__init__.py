"""The graders, each one class in one file, and the registry that finds them by name."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

import msgspec

from evalq.providers.errors import InputError
from evalq.runner.grading.grader import Answer, Grader, Mark, UngradedError
from evalq.runner.grading.imported import IMPORTED, ImportedScore

DEFAULT_GRADER = "auto"
ENTRY_POINTS = "evalq.graders"  # The group in which another package lists its graders.

# A grader's file is imported only when a suite uses it.
BUILT_IN = {
    "auto": "auto:Auto",
    "exact": "exact:Exact",
    "text": "text:StatedText",
    "contains": "contains:Contains",
    "regex": "regex:Regex",
    "choice": "choice:OneChoice",
    "set": "set:SetOfChoices",
    "order": "order:OrderOfChoices",
    "number": "number:Number",
    "clock": "clock:TimeOfDay",
    "date": "date:Day",
    "boolean": "boolean:Boolean",
    "json": "json:JsonLeaves",
    "math": "math:Math",
    "f1": "f1:WordOverlap",
    "code": "code:Code",
    "tool_call": "tool_call:ToolCalls",
    "shell": "shell:ShellCheck",
    "latency": "limits:LatencyLimit",
    "cost": "limits:CostLimit",
    "judge": "judge:Judged",
    "equivalent": "equivalent:Equivalent",
    "python": "python:PythonFunction",
    "none": "none:NotGraded",
}

# Stores of formats 1 and 2 may have these options on any grader, even one that does not use them.
_ONCE_SHARED = (
    *("choices", "aliases", "match", "otherwise", "absolute", "relative", "within", "order"),
    *("file", "timeout_s", "memory_mb", "before", "example", "scale"),
)


class _NotInstalled(Grader, frozen=True):
    """Stands in for a grader whose package is missing, so that a stored run still opens."""

    def mark(self, answer: Answer) -> Mark:
        raise UngradedError(f"the grader `{self.grade}` is not installed; install its package")


def grader_names() -> list[str]:
    return [*BUILT_IN, *_installed()]


@cache
def grader_class(name: str) -> type[Grader] | None:
    if name in BUILT_IN:
        found: type[Grader] = resolve_name(f"{__name__}.{BUILT_IN[name]}")
        return found
    if name not in _installed():
        return None
    try:
        found = resolve_name(_installed()[name])
    except Exception as error:
        raise InputError(
            f"The grader `{name}` ({_installed()[name]}) fails to load: {error!r}. "
            "Mend its package."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Grader)):
        raise InputError(
            f"The grader `{name}` ({_installed()[name]}) is not a subclass of "
            "evalq.graders.Grader. Mend its package."
        )
    return found


def options_for(name: str) -> list[str]:
    """Return the options that a suite may set on a field or check with this grader."""
    kind = grader_class(name)
    own = [*kind.__struct_fields__, kind.expected_option] if kind else []
    return ["expected", "value", *filter(None, own)]


def as_stored(grader: Grader) -> dict[str, Any]:
    table: dict[str, Any] = msgspec.to_builtins(grader)
    return table | {option: getattr(grader, option) for option in grader.stored_defaults}


def from_stored(table: dict[str, Any]) -> Grader:
    if table.get("grade") == IMPORTED:
        return msgspec.convert(table, ImportedScore)
    kind = grader_class(table.get("grade", "exact")) or _NotInstalled
    own = kind.__struct_fields__
    ignored = table if kind is _NotInstalled else _ONCE_SHARED
    options = {name: value for name, value in table.items() if name in own or name not in ignored}
    try:
        return msgspec.convert(kind.stored_defaults | options, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"This run's `{table.get('grade')}` grader has options that the installed one lacks "
            f"({error}). Upgrade evalq, or the grader's package."
        ) from None


def with_options(grader: Grader, options: dict[str, Any]) -> Grader:
    """Apply one item's options. If they name another grader, it keeps the options that it takes."""
    table = as_stored(grader) | options
    kind = grader_class(table.get("grade", "exact")) or _NotInstalled
    own = {name: table[name] for name in kind.__struct_fields__ if name in table}
    return msgspec.convert(own, kind, strict=False)


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points  # Slow to import, and rarely needed.

    return {each.name: each.value for each in entry_points(group=ENTRY_POINTS)}
