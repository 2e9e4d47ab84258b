"""Stores one task's logs as a run, in the way that `evalq grade` stores given replies."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.kinds import GivenReplies
from evalq.providers.messages import GivenScore, Prompt, ReplyStep
from evalq.providers.model import SIMULATOR, Model
from evalq.providers.protocols.wire import text_of
from evalq.runner.grading.imported import ImportedScore
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.harnesses.costs import ToolCosts
from evalq.runner.harnesses.results import ToolLog, ToolReading
from evalq.runner.harnesses.scores import ToolScores
from evalq.runner.runs.planning.draft import Draft
from evalq.runner.runs.planning.given import queue_given
from evalq.runner.runs.snapshot import ReadingPlace, Snapshot, StoredRun
from evalq.runner.suites.items.images import Images
from evalq.workers.job import Run, StoredReply, Task
from evalq.workers.replies import question_text
from evalq.workers.store.connection import Store
from evalq.workers.values import as_text

_MOST_READINGS = 10_000_000
_MOST_REPEATS = 10_000
_MOST_SLICE_VALUES, _LONGEST_SLICE_VALUE, _MOST_SLICES = 60, 60, 8
_LONGEST_ERROR = 500
# A simulated model's name starts with `sim/`, and some tools put their own provider before it.
_SIMULATED = re.compile(rf"(^|[/:]){SIMULATOR}/")


class ImportedRun:
    """One run's worth of another tool's logs. Making one checks them, and stores nothing."""

    def __init__(self, logs: Sequence[ToolLog], scores: ToolScores, costs: ToolCosts) -> None:
        self.logs, self.scores, self.costs = logs, scores, costs
        every = [each for log in logs for each in log.readings]
        self._ids = list(dict.fromkeys(item for log in logs for item in log.items))
        self._variants = tuple(dict.fromkeys(each.variant for each in every))
        self._repeats = max(*(log.repeats for log in logs), *(each.repeat + 1 for each in every))
        self._readings = {
            (model, each.item, each.variant, each.repeat): each
            for model, log in enumerate(logs)
            for each in log.readings
        }
        places = len(logs) * len(self._ids) * len(self._variants) * self._repeats
        if places > _MOST_READINGS or self._repeats > _MOST_REPEATS:
            raise InputError(
                f"{logs[0].task} has over {_MOST_READINGS:,} readings or {_MOST_REPEATS:,} "
                "repeats, which is the limit. Import fewer of its files at a time."
            )
        if len(self._readings) < len(every) or any(each.repeat < 0 for each in every):
            raise InputError(
                f"{logs[0].tool}'s results for {logs[0].task} are damaged: a sample is there "
                "twice, or has no valid epoch. Save or fetch them again."
            )
        # An item is shown as its first reading has it. One that failed may have no prompt.
        self._shown: dict[str, dict[str | None, ToolReading]] = defaultdict(dict)
        for each in sorted(every, key=lambda each: bool(each.error)):
            self._shown[each.item].setdefault(each.variant, each)

    async def save(
        self, store: Store, name: str, tags: dict[str, str], images: Images
    ) -> StoredRun:
        first, slices = self.logs[0], self._slices()
        spec = SuiteSpec(
            first.task,
            description=f"Imported from {first.tool}.",
            slices=slices,
            variants=tuple(filter(None, self._variants)),
            checks={it: ImportedScore.check(it == self.scores.main) for it in self.scores.columns},
            pass_at_k=tuple(sorted({k for k in first.pass_at_k if 0 < k <= self._repeats})),
            scored_by=first.tool,
        )
        run = Run(name, spec.name, 0, tuple(_model(log.model) for log in self.logs), tags=tags)
        chosen = StoredRun(run, Snapshot(spec, self._variants, self._repeats, sparse=True))
        with TemporaryFile() as spool:
            draft = Draft(spool, chosen, self._items(slices), self._tasks)
            stored = await draft.save(store, draft.run, images.bytes_of, 0)
        await self.record(store, stored)
        return stored

    async def record(self, store: Store, stored: StoredRun) -> None:
        """Stores the replies and failures. Doing it twice is harmless."""
        await queue_given(store, stored, self._reply, self._failure)

    def _first(self, item: str) -> ToolReading:
        return next(iter(self._shown[item].values()), ToolReading(item=item, question=""))

    def _slices(self) -> tuple[str, ...]:
        """The columns that sort the items into a few kinds, such as a subject or a difficulty."""
        values: dict[str, set[object]] = defaultdict(set)
        unfit = {"input", "target"}
        for item in self._ids:
            for name, value in self._first(item).columns.items():
                if isinstance(value, str | int) and len(str(value)) <= _LONGEST_SLICE_VALUE:
                    values[name].add(value)
                else:
                    unfit.add(name)
        most = min(_MOST_SLICE_VALUES, len(self._ids) // 2)
        fit = [name for name, it in values.items() if name not in unfit and 1 < len(it) <= most]
        return tuple(fit[:_MOST_SLICES])

    def _items(self, slices: Sequence[str]) -> Iterator[Item]:
        for item in self._ids:
            first, main = self._first(item), self.scores.main
            yield Item(
                item,
                first.columns,
                {name: as_text(first.columns[name]) for name in slices if name in first.columns},
                {main: first.expected} if main and first.expected is not None else {},
            )

    def _prompt(self, item: str, variant: str | None) -> Prompt:
        return self._shown[item].get(variant, self._first(item)).prompt

    def _tasks(self, item: Item) -> list[Task]:
        return [Task(self._prompt(item.id, variant)) for variant in self._variants]

    def _at(self, place: ReadingPlace) -> ToolReading | None:
        variant = self._variants[place.variant]
        return self._readings.get((place.model, place.entry.item.id, variant, place.repeat))

    def _reply(self, place: ReadingPlace) -> StoredReply | None:
        if (found := self._at(place)) is None or found.error:
            return None
        reply, scores = found.reply, self.scores
        if found.prompt != self._prompt(found.item, found.variant):
            # A run stores one prompt for an item, so any other stands in the reading's transcript.
            later = reply.steps or (ReplyStep("assistant", reply.text),)
            reply = replace(reply, steps=(ReplyStep("user", question_text(found.prompt)), *later))
        elif reply.steps and found.prompt.messages:
            opening = ReplyStep("user", text_of(found.prompt.messages[-1]))
            reply = replace(reply, steps=(opening, *reply.steps))
        given = {
            name: GivenScore(
                scores.graded(name, value), found.reasons.get(name, ""), found.answers.get(name)
            )
            for name, value in found.scores.items()
            if name in scores.columns
        }
        measured = {
            name: value
            for name, value in found.scores.items()
            if name not in given or given[name].value != value
        }
        return StoredReply(
            replace(reply, scores=given, extra=reply.extra | measured),
            _whole(self.costs.usd(self.logs[place.model].model, found), 1e9),
            _whole(found.latency_s, 1000),
        )

    def _failure(self, place: ReadingPlace) -> str | None:
        log = self.logs[place.model]
        if found := self._at(place):
            return found.error and f"{log.tool} recorded an error: {found.error[:_LONGEST_ERROR]}"
        return f"{log.tool} recorded no result" if place.repeat < log.repeats else None


def _whole(amount: float | None, units: float) -> int | None:
    """Dollars as nano-dollars, or seconds as milliseconds. An absurd amount counts as unknown."""
    return round(amount * units) if amount is not None and 0 <= amount < 1e6 else None


def _model(name: str) -> Model:
    return GivenReplies.named(name, SIMULATOR if _SIMULATED.search(name) else "")
