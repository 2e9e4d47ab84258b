"""Tells simulated models an item's right answer, and some wrong ones to choose from."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from evalq.providers.messages import Guess, Hint
from evalq.runner.grading.graders import RANGE, alternatives, is_right
from evalq.runner.grading.spec import LIMITS, Criterion, Item, Rule, SuiteSpec
from evalq.runner.grading.times import DAY_MINUTES, NO_TIME, minutes
from evalq.runner.grading.tool_calls import an_example, sendable_name
from evalq.workers.values import as_text

_FIRST_GROUP = re.compile(r"(?<!\\)\((?!\?[^P])(?:\\.|\[.*?\]|[^)])*\)")
_PATTERN_SYNTAX = re.compile(r"\(\?\w*[:)]|\\b|\\(\W)[?*]|[\^$*+?)]|\\(\W)")
_NO_PROGRAM = "raise NotImplementedError"
_MINUTES_OFF = (-25, -12, -8, -4, 4, 7, 9, 15, 40)
_FACTORS = (0.5, 0.8, 1.25, 2)


def hint_for(
    spec: SuiteSpec, item: Item, rule_of: Callable[[Item, str], Rule], turns: int = 1
) -> Hint:
    """`turns` counts the model's, those that the prompt holds among them."""
    fields, sentences, moves = {}, [], []
    for name, expected in item.expected.items():
        rule = rule_of(item, name)
        if rule.grade == "tool_call" and expected:
            moves = [_calls_guess(expected)] * turns
        if rule.grade in (*LIMITS, "tool_call") or rule.on:
            continue
        guess = _guess(rule, expected)
        if name in spec.fields:
            fields[name] = guess
        else:
            wrong = tuple(_sentence(rule, each) for each in guess.wrong)
            sentences.append(Guess(_sentence(rule, guess.right), wrong, rule.canary))
    sentences += map(_criterion_guess, item.criteria)
    tags = tuple(f"{name}={value}" for name, value in item.slices.items())
    return Hint(fields, tuple(sentences), tuple(moves), tags)


def _calls_guess(expected: list[dict[str, Any]]) -> Guess:
    right = [an_example(call) | {"name": sendable_name(call["name"])} for call in expected]
    return Guess(right, (right[1:], [*right, right[0]]))


def _guess(rule: Rule, expected: Any) -> Guess:
    right = alternatives(rule, expected)[0]
    if rule.grade == "code":  # Its key is the tests, and no program can be told from those.
        return Guess(rule.example or _NO_PROGRAM, (_NO_PROGRAM,), rule.canary)
    if rule.grade == "math":
        return Guess(rf"\boxed{{{right}}}", (rf"\boxed{{({right})+1}}",), rule.canary)
    if rule.grade == "f1":
        return Guess(right or "unanswerable", ("unsure",), rule.canary)
    if rule.grade in ("number", "clock") and isinstance(right, str):
        right = right.rpartition(RANGE)[2]
        right = msgspec.json.decode(right) if rule.grade == "number" else right
    # A suite's pattern may be slow, and is not worth running for a simulated model's sake.
    wrong = (
        each
        for each in _others(rule, right)
        if rule.grade == "regex" or not is_right(rule, each, expected)
    )
    return Guess(right, tuple(wrong), rule.canary)


def _others(rule: Rule, right: Any) -> list[Any]:
    match rule.grade:
        case "choice" if rule.choices:
            return list(rule.choices)
        case "boolean":
            return [not right]
        case "order":
            return [right[::-1], right[1:] + right[:1], right[:-1]]
        case "set":
            return [sorted({*right} ^ {choice}) for choice in rule.choices]
        case "date":
            return [f"{right[:8]}{day:02}" for day in (1, 15, 28)]
        case "number" if isinstance(right, int):
            return [right + 1, right + 2, right * 2, abs(right - 1)]
        case "number":
            return [float(f"{right * factor or factor:.4g}") for factor in _FACTORS]
        case "clock":
            start = 720 if right == NO_TIME else minutes(right) or 720
            times = [(start + off) % DAY_MINUTES for off in _MINUTES_OFF]
            return [NO_TIME, *(f"{time // 60:02}:{time % 60:02}" for time in times)]
    return ["unsure"]


def _sentence(rule: Rule, value: Any) -> str:
    """Puts the value where `extract` will look for it, as far as that can be told."""
    text = as_text(value)
    if not rule.extract or not (group := _FIRST_GROUP.search(rule.extract)):
        return text
    before, after = (
        _PATTERN_SYNTAX.sub(r"\2", re.sub(r"\\s[*+?]?", " ", part))
        for part in (rule.extract[: group.start()], rule.extract[group.end() :])
    )
    return before + text + after


def _criterion_guess(criterion: Criterion) -> Guess:
    said = criterion.judge or criterion.contains or criterion.example or ""
    return Guess("", (said, "", "")) if criterion.forbid else Guess(said, ("",))
