"""The scores that another tool gave. They are stored with the reply, and never worked out again."""

from typing import Any

from msgspec.structs import replace

from evalq.providers.messages import Reply
from evalq.runner.grading.grader import Grader

IMPORTED = "imported"


class ImportedScore(Grader, frozen=True, kw_only=True):
    """Stands for one of the tool's scores among an imported run's checks. No suite can name it."""

    expected_is = "optional"
    # A tool may score what an agent did, so the same reply with another score is a real change.
    looks_at = ("text", "extra")

    @staticmethod
    def check(is_main: bool) -> dict[str, Any]:
        """The main score is the reading's whole score, and the others are shown beside it."""
        return {"grade": IMPORTED, "weight": float(is_main)}


def with_scores(reply: Reply, grades: dict[str, float], reasons: dict[str, str]) -> Reply:
    given = {"grades": grades} | ({"reasons": reasons} if reasons else {})
    return replace(reply, extra=reply.extra | {IMPORTED: given})


def scores_of(reply: Reply) -> tuple[dict[str, float], dict[str, str]]:
    """Returns the grades and the reasons that `with_scores` added."""
    given = reply.extra.get(IMPORTED, {})
    return dict(given.get("grades", ())), dict(given.get("reasons", ()))
