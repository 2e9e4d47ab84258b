"""The names under which a reply's labels are stored. Readings that share a name share the label.

A label says how well one reply meets one rubric on one question, so all three are in its name.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from evalq.providers.keys import digest
from evalq.providers.messages import Reply
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.runs.snapshot import ReadingPlace, StoredRun
from evalq.runner.user_code import code_digest
from evalq.workers.replies import without_reasoning

# These settings of a check say how evalq reads a reply, and not what a good reply is.
_NOT_OF_THE_RUBRIC = {"grade", "description", "type", "extract", "match", "example", "timeout_s"}


class LabelNames(NamedTuple):
    overruling: tuple[str, ...]
    blind: tuple[str, ...]
    unscoped: tuple[str, ...]  # What evalq 0.2 named both kinds. Only its own runs have these.


def label_names(stored: StoredRun, place: ReadingPlace, replies: Sequence[Reply]) -> LabelNames:
    item, spec, suite = place.entry.item, stored.snapshot.spec, stored.run.suite
    said = [
        (without_reasoning(each).text, [(call.name, call.arguments) for call in each.tool_calls])
        for each in replies
    ]
    grades_extra = item.extras or any(rule.on for rule in spec.rules.values())
    seen = said, [each.extra for each in replies] if grades_extra else None
    rubric = _rubric(spec, item)
    # A run of replies from elsewhere may have stored no prompts.
    by_prompt, by_columns = [place.task] if place.entry.tasks else [], [(suite, item.columns)]
    # Where the right answer is written down, rewording a suite's prompt leaves the question as it
    # was. Where a judge or a program decides, another prompt may ask for something else.
    questions = [
        *by_prompt,
        *(by_columns if _has_a_right_answer(spec, item) or not by_prompt else ()),
    ]
    unscoped: list[object] = []
    if not stored.snapshot.scoped_labels:
        unscoped = [item.columns if item.columns.keys() - {"id"} else suite, *by_prompt]
    return LabelNames(
        # This kind changes a score, so it never leaves its suite or outlives its prompt.
        (_hashed("overruling", suite, item.id, questions[0], rubric, seen),),
        tuple(_hashed("blind", item.id, question, rubric, seen) for question in questions),
        tuple(_hashed(item.id, question, said) for question in unscoped),
    )


def _rubric(spec: SuiteSpec, item: Item) -> object:
    """All that says which reply is a good one."""
    rules = {
        name: {key: it for key, it in settings.items() if key not in _NOT_OF_THE_RUBRIC}
        for name, settings in msgspec.to_builtins(spec.rules).items()
    }
    # A Python grader may take the expected answer from any column, or hold it in its code.
    programs = sorted(map(code_digest, spec.grader_digests.values()))
    program = (programs, item.columns) if programs else None
    # How the expected number was written is left out, as labels from before it was kept lack it.
    options = {
        name: own
        for name, given in item.options.items()
        if (own := {key: it for key, it in given.items() if key != "written"}) or not given
    }
    return rules, item.expected, options, item.criteria, item.conduct, item.reference, program


def _has_a_right_answer(spec: SuiteSpec, item: Item) -> bool:
    is_open = item.criteria or any(
        rule.asks_judge or rule.expected_is == "optional" for rule in spec.rules.values()
    )
    return bool(item.expected) and not is_open


def _hashed(*parts: object) -> str:
    return digest(msgspec.json.encode(parts, order="sorted"))
