"""The texts that a search covers, and the excerpt that shows its match.

A report file does the same in `report/templates/filtering.js`.
"""

from collections.abc import Mapping
from typing import Any

from evalq.runner.report.shown import ShownReading

KINDS = "replies", "reasons", "prompts"  # In the order in which a match is looked for.

_BEFORE, _AFTER = 24, 60  # Characters around a match.


def caseless(text: str) -> str:
    """Keeps the text's length, so that a match can be found in the original."""
    return text.replace("İ", "I").lower().replace("ς", "σ")  # noqa: RUF001


def reply_text(shown: ShownReading) -> str:
    texts = [shown.get(name) for name in ("reply", "reasoning", "error")]
    texts += [*shown.get("tool_calls", ()), *shown.get("extra", {}).values()]
    for turn in shown.get("transcript", ()):
        texts += map(turn.get, ("user", "reasoning", "text"))
        texts += [use[name] for use in turn["calls"] for name in ("tool", "arguments", "result")]
    return "\n".join(filter(None, texts))


def reasons_text(shown: ShownReading) -> str:
    reasons = [reason for _, reason in sorted(shown.get("reasons", {}).items())]
    return "\n".join(filter(None, [*reasons, shown.get("judge_reply")]))


def prompt_text(item_id: str, prompts: list[str], variant: int) -> str:
    return "\n".join(filter(None, [item_id, prompts[variant % len(prompts)]]))


def excerpt(
    item: Mapping[str, Any], shown: ShownReading, wanted: str, only: str | None
) -> dict[str, str] | None:
    """The first match of a caseless text, with what stands around it."""
    texts = {
        "replies": reply_text(shown),
        "reasons": reasons_text(shown),
        "prompts": prompt_text(item["id"], item["prompts"], shown["variant"]),
    }
    for kind in [only] if only else KINDS:
        text = texts[kind]
        if (start := caseless(text).find(wanted)) >= 0:
            end = start + len(wanted)
            return {
                "in": kind,
                "before": "…" * (start > _BEFORE) + text[max(0, start - _BEFORE) : start],
                "text": text[start:end],
                "after": text[end : end + _AFTER] + "…" * (len(text) > end + _AFTER),
            }
    return None
