"""What the plan says of batches."""

import math
from collections.abc import Sequence

from evalq.runner.runs.estimate import LanePlan


def one_wave_usd(lanes: Sequence[LanePlan]) -> float | None:
    """The budget at which no call waits for another's batch to end. None with no batch."""
    buying = [lane for lane in lanes if lane.calls]
    if not any(lane.batched for lane in buying):
        return None
    live_usd = sum(lane.estimated_usd or 0 for lane in buying if not lane.batched)
    return math.ceil(100 * (live_usd + sum(lane.reserved_at_once_usd for lane in buying))) / 100


def batch_warnings(lanes: Sequence[LanePlan], budget_usd: float, *, in_rounds: bool) -> list[str]:
    batched = [lane for lane in lanes if lane.calls and lane.batched]
    if not batched:
        return []
    found = []
    if (needed := one_wave_usd(lanes) or 0) > budget_usd and not in_rounds:
        found.append(
            "Each call in a batch reserves its worst case until the batch ends, so this budget "
            f"takes several waves of up to a day each. --budget {needed:.2f} sends everything in "
            "one; so may a lower max_output_tokens."
        )
    if untried := {lane.model.provider for lane in batched if lane.model.quirks.batch is None}:
        found.append(
            f"The estimate assumes a batch API at {', '.join(sorted(untried))}. Where there is "
            "none, calls are live, at the standard price. `quirks = { batch = true }` or `false` "
            "in evalq.toml says which."
        )
    if in_rounds or any(lane.later_turns for lane in batched):
        step = "round of a pick" if in_rounds else "tool turn"
        found.append(f"Each {step} is a batch of its own, and a batch can take a day.")
    return found
