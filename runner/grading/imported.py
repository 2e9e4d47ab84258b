"""The scores that another tool gave. They are stored with the reply, and never worked out again."""

from typing import Any

from evalq.runner.grading.grader import Grader

IMPORTED = "imported"


class ImportedScore(Grader, frozen=True, kw_only=True):
    """Stands for one of the tool's scores among an imported run's checks. No suite can name it."""

    expected_is = "optional"

    @staticmethod
    def check(is_main: bool) -> dict[str, Any]:
        """The main score is the reading's whole score, and the others are shown beside it."""
        return {"grade": IMPORTED, "weight": float(is_main)}
