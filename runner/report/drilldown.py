"""The readings that the page carries, so that any number in it leads to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from evalq.providers.messages import Image, Value
from evalq.runner.analysis.areas import area_scores
from evalq.runner.analysis.choices import classify
from evalq.runner.analysis.findings import Findings
from evalq.runner.analysis.gradebook import Gradebook
from evalq.runner.grading.spec import Criterion
from evalq.runner.report.images import MOST_IMAGES
from evalq.runner.runs.readings import GradedReading, graded_pages
from evalq.runner.runs.snapshot import Entry, StoredRun
from evalq.runner.runs.transcript import TranscriptTurn, prompt_text, transcript
from evalq.runner.runs.walk import load_tasks
from evalq.workers.job import Task
from evalq.workers.judging import extra_text
from evalq.workers.store.connection import Store

DISPUTES_SHOWN = 60

_MOST_READINGS = 30_000
_MOST_TEXT_BYTES = 40_000_000  # Before it is compressed.


class ShownItem(Value, frozen=True):
    slices: dict[str, str]
    expected: dict[str, Any]
    criteria: tuple[Criterion, ...]
    prompts: list[str]  # By variant.
    images: list[list[str]]  # Likewise.
    reference: str | None


class ShownReading(msgspec.Struct, omit_defaults=True):
    model: str
    item: str
    outcome: str  # Its status, if it was not answered.
    variant: int = 0
    repeat: int = 0
    score: float | None = None
    reply: str | None = None
    reasoning: str = ""
    error: str | None = None
    given: dict[str, Any] = {}
    grades: dict[str, float] = {}
    areas: dict[str, float] = {}
    rates: dict[str, float] = {}
    reasons: dict[str, str] = {}
    classes: dict[str, tuple[str, str]] = {}  # Its cell in each confusion matrix.
    judge_reply: str | None = None
    transcript: list[TranscriptTurn] = []
    tool_calls: list[str] = []
    extra: dict[str, str] = {}
    parts: dict[str, dict[str, float]] = {}
    cost_usd: float | None = None
    latency_s: float | None = None
    # In place of the item's, where options are shuffled.
    prompt: str | None = None
    expected: dict[str, Any] | None = None


@dataclass
class DrillDown:
    items: dict[str, ShownItem] = field(default_factory=dict)
    readings: list[msgspec.Raw] = field(default_factory=list)
    images: set[Image] = field(default_factory=set)
    text_bytes: int = 0


async def read_drilldown(
    store: Store, stored: StoredRun, book: Gradebook, findings: Findings, where: Sequence[str]
) -> DrillDown:
    """Of a run too large for one page: the disputed items, and an even spread of the others."""
    disputes = findings.audit.disputes[:DISPUTES_SHOWN] if findings.audit else []
    disputed = {dispute.item for dispute in disputes}
    stride = max(1, -(-sum(row.readings for row in book.standings) // _MOST_READINGS))
    wanted = disputed | {item.id for item in book.items[::stride]}
    rows = {(row.model, row.variant): row.label for row in book.standings}
    choices = [confusion.field for confusion in findings.confusions]
    found = DrillDown()
    async for page in graded_pages(store, stored, where):
        entries = {each.item.id: each.place.entry for each in page if each.item.id in wanted}
        tasks = await load_tasks(store, (task for each in entries.values() for task in each.tasks))
        shuffled = [each for each in page if book.spec.shuffled and each.item.id in wanted]
        tasks |= await load_tasks(store, {task for e in shuffled for task in e.place.entry.tasks})
        for reading in page:
            item = reading.item.id
            has_room = found.text_bytes < _MOST_TEXT_BYTES and len(found.images) < MOST_IMAGES
            if item in entries and item not in found.items and (has_room or item in disputed):
                _add_item(found, entries[item], [tasks[task] for task in entries[item].tasks])
            if item in found.items:
                shown = _shown(book, reading, rows[reading.model, reading.variant], choices)
                if book.spec.shuffled:
                    shown.expected = reading.item.expected
                    if reading.place.entry.tasks:
                        shown.prompt = prompt_text(tasks[reading.place.task].prompt)
                found.readings.append(msgspec.Raw(msgspec.json.encode(shown)))
                found.text_bytes += len(found.readings[-1])
    return found


def _add_item(found: DrillDown, entry: Entry, tasks: Sequence[Task]) -> None:
    item, prompts = entry.item, [task.prompt for task in tasks]
    shown = found.items[item.id] = ShownItem(
        slices=item.slices,
        expected=item.expected,
        criteria=item.criteria,
        prompts=[prompt_text(prompt) for prompt in prompts],
        images=[[image.digest for image in prompt.images] for prompt in prompts],
        reference=next((task.rubric.reference for task in tasks if task.rubric), None),
    )
    found.images.update(image for prompt in prompts for image in prompt.images)
    found.text_bytes += sum(map(len, shown.prompts))


def _shown(
    book: Gradebook, reading: GradedReading, label: str, choices: Sequence[str]
) -> ShownReading:
    item, grade, place = reading.item, reading.grade, reading.place
    if grade is None:
        record = reading.record
        return ShownReading(
            label, item.id, record.status, place.variant, place.repeat, error=record.error
        )
    readable = [name for name in book.rules if name in grade.grades and grade.outcome == "ok"]
    given = {name: book.grader.given(item, name, grade) for name in readable}
    cost, latency = reading.cost_nanousd, reading.latency_ms
    unjudged = grade.outcome == "ungraded" and reading.judge_calls
    reply = reading.reply
    calls = reply.tool_calls if reply and not reading.play else ()
    extra = reply.extra if reply else {}
    return ShownReading(
        model=label,
        item=item.id,
        outcome=grade.outcome,
        variant=place.variant,
        repeat=place.repeat,
        score=grade.score,
        reply=reply.text if reply else None,
        reasoning=reply.reasoning if reply else "",
        error=reading.record.error or grade.error,
        # A check without `extract` is given the whole reply, which is there already.
        given={name: each for name, each in given.items() if len(str(each)) <= 300},
        grades=grade.grades,
        areas=area_scores(item, grade.grades),
        rates=grade.rates,
        reasons=grade.reasons,
        classes={
            name: classify(book.grader.rule(item, name), given.get(name), key, grade.grades[name])
            for name, key in item.expected.items()
            if name in choices and name in grade.grades and grade.outcome != "ungraded"
        },
        judge_reply=reading.judge_calls[-1].reply.text if unjudged else None,
        transcript=transcript(reading),
        tool_calls=[f"{call.name} {call.arguments}" for call in calls],
        extra={name: extra_text(value) for name, value in extra.items()},
        parts=grade.parts,
        cost_usd=None if cost is None else cost / 1e9,
        latency_s=None if latency is None else latency / 1000,
    )
