"""`--grade`, `--system`, `--prompt` and `--columns`, which change a suite for one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.toml_files import suggest
from evalq.runner.grading.graders import grader_class, grader_names
from evalq.runner.suites.templating.templates import is_template


@dataclass(frozen=True)
class Changes:
    grade: str | None = None
    system: str | None = None
    prompt: str | None = None
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.grade is not None and not grader_class(self.grade):
            advice = suggest(self.grade, grader_names())
            raise InputError(f"--grade {self.grade}: there is no such grader. {advice}")

    def settings(self, table: dict[str, Any], path: Path) -> dict[str, Any]:
        """The settings that replace those of the suite `table`."""
        typed = {"system": self.system, "prompt": self.prompt}
        own: dict[str, Any] = {name: text for name, text in typed.items() if text is not None}
        for variant, wording in _table(table, "variants").items():
            if both := own.keys() & (wording if isinstance(wording, dict) else ()):
                raise InputError(
                    f"--{min(both)} would not reach the variant `{variant}` of {path}, which has "
                    "its own. Add your text to the suite as another variant."
                )
        shows_the_item = any(map(table.get, ("images", "files", "messages")))
        if not (self.prompt is None or shows_the_item or is_template(own)):
            raise InputError(
                "--prompt uses no column, so every item would be asked the same. Name a column in "
                'double braces, as in --prompt "Translate into French: {{ question }}".'
            )
        if self.grade:
            own["checks"] = {self._only_check(table, path): {"grade": self.grade}}
        return own

    def _only_check(self, table: dict[str, Any], path: Path) -> str:
        checks = list(_table(table, "checks"))
        if len(checks) != 1 or table.get("fields"):
            raise InputError(
                f"--grade is for a suite with one check and no fields, which {path} is not. Set "
                "`grade` on each field or check in that file."
            )
        return checks[0]


def _table(table: dict[str, Any], name: str) -> dict[str, Any]:
    """A setting of the wrong type is reported later, when the whole suite is checked."""
    inner = table.get(name)
    return inner if isinstance(inner, dict) else {}
