"""What a judge is asked of an item."""

from collections.abc import Mapping
from typing import NamedTuple

from evalq.runner.grading.spec import Item, Rule, SuiteSpec
from evalq.workers.job import Rubric


class JudgeQuestion(NamedTuple):
    statement: str
    scale: dict[int, str]
    extract: str | None = None


def questions(spec: SuiteSpec, item: Item, rules: Mapping[str, Rule]) -> dict[str, JudgeQuestion]:
    """By the name of each field, check and criterion that is judged, in order."""
    asked = {}
    for name, expected in item.expected.items():
        if (rule := rules.get(name)) is None or rule.grade != "judge":
            continue
        if name in spec.fields:
            asked[name] = JudgeQuestion(f"Of the answer's field {name}: {expected}", rule.scale)
        else:
            asked[name] = JudgeQuestion(expected, rule.scale, rule.extract)
    return asked | {it.name: JudgeQuestion(it.judge, it.scale) for it in item.criteria if it.judge}


def rubric_of(spec: SuiteSpec, item: Item, asked: Mapping[str, JudgeQuestion]) -> Rubric | None:
    """It tells a worker which replies no verdict could help, so that none is paid for."""
    if not asked:
        return None
    extracts = [each.extract for each in asked.values()]
    return Rubric(
        tuple(each.statement for each in asked.values()),
        item.reference,
        fields=tuple(spec.fields) if spec.wants_json else None,
        patterns=tuple(filter(None, extracts)) if all(extracts) else (),
        scales={place: each.scale for place, each in enumerate(asked.values()) if each.scale},
        extras=item.extras,
    )
