"""Items and readings as the viewer gets them, from a report file or from the server."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import msgspec

from evalq.providers.messages import Value
from evalq.runner.analysis.areas import area_scores
from evalq.runner.analysis.choices import classify
from evalq.runner.analysis.standing import Standing, is_full
from evalq.runner.grading.grade import Grade, SuiteGrader
from evalq.runner.grading.grader import Grader
from evalq.runner.grading.graders.json import JsonLeaves
from evalq.runner.grading.graders.shell import CHECKS, ShellCheck
from evalq.runner.grading.leaves import ABSENT, Leaf
from evalq.runner.grading.spec import Criterion, Item
from evalq.runner.report.filters import RULES
from evalq.runner.runs.results.readings import GradedReading
from evalq.runner.runs.results.rows import to_row
from evalq.runner.runs.results.transcript import prompt_text
from evalq.runner.runs.snapshot import Entry, StoredRun
from evalq.runner.words import row_label
from evalq.workers.job import Task
from evalq.workers.judging import extra_text
from evalq.workers.values import as_text

# The viewer gets a reading as its exported row, without what its item already says, and with a few
# fields of the viewer's own. Fields that are empty are left out, to keep a report small.
ShownReading = dict[str, Any]
_FROM_THE_ROW = (
    *("item", "repeat", "score", "label", "overruled_score", "reply", "reasoning", "error"),
    *("grades", "reasons", "parts", "cost_usd", "latency_s"),
)

# The parts of a relayed request that its prompt already shows, as each protocol names them.
_IN_THE_PROMPT = {"messages", "input", "contents", "requests", "tools"}
_IN_THE_PROMPT |= {"system", "instructions", "systemInstruction"}

_LONGEST_REPEATED = 300
_LONGEST_LEAF = 200
_ROUNDING = 1e-9
_LARGEST_IN_JAVASCRIPT = 2**53


class ShownItem(Value, frozen=True):
    id: str
    slices: dict[str, str]
    expected: dict[str, Any]
    rules: dict[str, str]  # How each field and check is graded, in words.
    criteria: tuple[Criterion, ...]
    prompts: list[str]  # By variant.
    images: list[list[str]]  # The images' digests, by variant.
    reference: str | None
    later: list["ShownItem"]  # If options are shuffled, the item as each later repeat saw it.
    pdf_pages: dict[str, int] = {}  # For each of `images` that is a PDF.
    request: str | None = None  # For a call through the relay, its settings as JSON.


def row_labels(stored: StoredRun) -> list[str]:
    """The name of each row that the run's leaderboard will have."""
    variants = stored.snapshot.variants
    return [row_label(model.name, each) for model in stored.run.models for each in variants]


def about_run(stored: StoredRun, standings: Sequence[Standing]) -> dict[str, object]:
    spec = stored.snapshot.spec
    return {
        "run": stored.name,
        "models": [row.label for row in standings] or row_labels(stored),
        "blind": [row.label for row in standings if row.blind],
        "canaries": [name for name, rule in spec.rules.items() if rule.canary],
        "variants": stored.snapshot.variants,
        "repeats": stored.snapshot.repeats,
        "readings_an_item": stored.readings_an_item,
        "noun": "call" if stored.kind.unit == "call" else "reading",
        "missed_below": stored.kind.missed_below,
        "takes_labels": "label" not in stored.kind.refusals,
        "unclear": sum(row.unclear for row in standings),
        "filters": RULES,
    }


def first_entries(page: Iterable[GradedReading]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for reading in page:
        entries.setdefault(reading.item.id, reading.place.entry)
    return entries


def tasks_of(entries: Iterable[Entry]) -> list[str]:
    return [task for entry in entries for each in entry.every for task in each.tasks]


class ViewerData:
    """Makes what the viewer is sent, of each item and each reading."""

    def __init__(self, stored: StoredRun) -> None:
        spec = stored.snapshot.spec
        self._stored = stored
        self._grader, self._rules, self._fields = SuiteGrader(spec), spec.rules, spec.fields
        # A shell's checks are shown as grades. As an extra too, they would unblind a labeller.
        has_checks = any(isinstance(rule, ShellCheck) for rule in spec.rules.values())
        self._graded_extra = [CHECKS] if has_checks else []

    def item(self, entry: Entry, tasks: Mapping[str, Task]) -> ShownItem:
        item, own = entry.item, [tasks[task] for task in entry.tasks]
        columns = [f"{name}: {as_text(cell)}" for name, cell in item.columns.items() if not own]
        return ShownItem(
            id=item.id,
            slices=item.slices,
            expected=_exact(item.expected),
            rules={name: _rule_words(self._grader.rule(item, name)) for name in self._rules},
            criteria=item.criteria,
            # Replies given to `evalq grade` may have no prompt, so show the item's columns.
            prompts=[prompt_text(task.prompt) for task in own] or ["\n".join(columns)],
            images=[[image.digest for image in task.prompt.images] for task in own],
            reference=next((task.rubric.reference for task in own if task.rubric), None),
            request=next((_settings(task.request.body) for task in own if task.request), None),
            later=[self.item(each, tasks) for each in entry.later],
            pdf_pages={
                it.digest: it.pages for task in own for it in task.prompt.images if it.is_pdf
            },
        )

    def readings(self, page: Sequence[GradedReading]) -> list[ShownReading]:
        """Convert a page of readings, which must hold all the readings of each of its items."""
        shown = [self.reading(reading) for reading in page]
        scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for each in shown:
            if "score" in each:
                scores[each["item"]][each["model"]].append(each["score"])
        means = {item: [fmean(own) for own in rows.values()] for item, rows in scores.items()}
        # An item is split if the models' scores on it differ.
        split = {item for item, each in means.items() if max(each) - min(each) > _ROUNDING}
        return [each | {"split": True} if each["item"] in split else each for each in shown]

    def reading(self, reading: GradedReading) -> ShownReading:
        row, grade = to_row(self._stored, reading), reading.grade
        extra = {name: value for name, value in row.extra.items() if name not in self._graded_extra}
        shown = {name: getattr(row, name) for name in _FROM_THE_ROW} | {
            "number": reading.place.number,
            "model": row_label(row.model, row.variant),
            "variant": reading.place.variant,
            "outcome": row.outcome or row.status,
            "overrules": reading.labels.overruling is not None
            or None,  # Not a label of the sample.
            "transcript": row.transcript and msgspec.to_builtins(row.transcript),
            "tool_calls": [f"{it['name']} {as_text(it['arguments'])}" for it in row.tool_calls],
            "extra": {name: extra_text(value) for name, value in extra.items()},
            "judge_reply": row.judge_reply if row.outcome == "ungraded" else None,
            "rates": grade and grade.rates,
            **(self._marks(reading.item, grade, row.reply) if grade else {}),
        }
        if row.score and row.score < 1 and is_full(row.score):
            # A sum such as 0.7 + 0.2 + 0.1 passes on the leaderboard, so it must pass here too.
            shown["score"] = 1.0
            shown["grades"] = {name: 1.0 if is_full(it) else it for name, it in row.grades.items()}
        return {name: value for name, value in shown.items() if value or value == 0}

    def _marks(self, item: Item, grade: Grade, reply: str | None) -> ShownReading:
        """`given` is what each check read. One that read all of a long reply is in `whole`.

        `sought` says how to find in the reply what a check read; see `formatting/read_parts.py`.
        """
        given, whole, classes, leaves = {}, [], {}, {}
        sought: dict[str, str | None] = {}
        for name in filter(grade.grades.__contains__, self._rules):
            rule = self._grader.rule(item, name)
            value = self._grader.given(item, name, grade) if grade.was_read else None
            if isinstance(value, str) and len(value) > _LONGEST_REPEATED and value == reply:
                whole.append(name)
            elif value is not None:
                given[name] = _exact(value)
                if rule.looks_at[0] == "text" and rule.turn == "last" and not rule.on:
                    sought[name] = None if name in self._fields else rule.extract or ""
            if name in item.expected and grade.outcome != "ungraded":
                if cell := classify(rule, value, item.expected[name], grade.grades[name]):
                    classes[name] = cell  # Where it is in the confusion matrix.
                if isinstance(rule, JsonLeaves) and (
                    own := rule.leaves(value, item.expected[name])
                ):
                    leaves[name] = list(map(_shown_leaf, own))
        return {
            "given": given,
            "whole": whole,
            "sought": sought,
            "classes": classes,
            "leaves": leaves,
            "areas": area_scores(item, grade.grades),
            "unclear": grade.doubted if grade.outcome == "unclear" else None,
        }


def _settings(body: str) -> str:
    request = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    settings = {name: value for name, value in request.items() if name not in _IN_THE_PROMPT}
    return msgspec.json.format(msgspec.json.encode(settings)).decode()


def _shown_leaf(leaf: Leaf) -> tuple[str, bool, str | None, str | None]:
    def json(value: Any) -> str | None:
        text = None if value is ABSENT else msgspec.json.encode(value).decode()
        return f"{text[:_LONGEST_LEAF]}…" if text and len(text) > _LONGEST_LEAF else text

    return leaf.path, leaf.is_right, json(leaf.expected), json(leaf.given)


def _exact(value: Any) -> Any:
    """Turn integers that are too large for JavaScript into text, so that they are not rounded."""
    if isinstance(value, dict):
        return {name: _exact(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_exact(each) for each in value]
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_IN_JAVASCRIPT else value


def _rule_words(rule: Grader) -> str:
    words = [rule.grade, rule.tolerance and f"within {rule.tolerance}", rule.on and f"on {rule.on}"]
    return ", ".join(each for each in words if each)
