"""Another tool's results, in the one form that every reader produces."""

from math import isfinite
from typing import Any

from msgspec import Struct

from evalq.providers.messages import Prompt, Reply


class ToolReading(Struct, kw_only=True):
    """One attempt of one model at one item, with the scores that the tool gave it."""

    item: str
    question: str  # Tells apart two different items that happen to have the same id.
    repeat: int = 0
    variant: str | None = None
    columns: dict[str, Any] = {}
    expected: Any = None
    prompt: Prompt = Prompt(())
    reply: Reply = Reply("")
    error: str | None = None  # If set, the reading failed, and has no reply and no scores.
    scores: dict[str, float] = {}  # The tool's main score comes first.
    reasons: dict[str, str] = {}
    answers: dict[str, str] = {}  # For each score, the answer that the tool found in the reply.
    cost_usd: float | None = None
    latency_s: float | None = None


class ToolLog(Struct, kw_only=True):
    """What one tool recorded of one model's work on one task."""

    tool: str
    task: str
    model: str
    readings: list[ToolReading]
    started: str = ""  # In ISO 8601, if the tool recorded it.
    finished: bool = True
    settings: dict[str, Any] = {}  # These tell apart two logs of the same model.
    planned: list[str] = []  # The ids of all the items, if the tool may have stopped before some.
    repeats: int = 1  # How many times each planned item was to be asked.
    main: list[str] = []  # The scores that the tool ranks by, in order of preference.
    lower_is_better: list[str] = []
    reported: dict[str, float] = {}  # The tool's own total for each score.
    pass_at_k: list[int] = []

    @property
    def items(self) -> list[str]:
        return list(dict.fromkeys([*self.planned, *(each.item for each in self.readings)]))


def numbers_in(values: dict[str, Any]) -> dict[str, float]:
    """The values that can be scores. True and false count as 1 and 0."""
    return {
        name: float(value)
        for name, value in values.items()
        if isinstance(value, int | float) and isfinite(value)
    }
