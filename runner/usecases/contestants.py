"""Who is in a duel, and with which replies."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from math import comb
from typing import NamedTuple

from evalq.providers.errors import InputError
from evalq.providers.kinds import GivenReplies
from evalq.providers.messages import Message, Prompt, Reply, Text
from evalq.providers.model import Model
from evalq.runner.columns import conditions, fits
from evalq.runner.grading.spec import Criterion, Item
from evalq.runner.runs.kinds import SHOWN_FIRST
from evalq.runner.runs.queueing.walk import load_tasks
from evalq.runner.runs.results.readings import GradedReading, read_page
from evalq.runner.runs.results.transcript import question_shown, reply_shown
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.suites.items.sample import Candidate, rank_of, sample
from evalq.runner.words import counted, listed, row_label
from evalq.workers.duels import Choosing
from evalq.workers.job import Task
from evalq.workers.replies import without_reasoning
from evalq.workers.store.connection import Store

MOST_BOUTS = 200_000


class AnsweredItem(NamedTuple):
    item: Item
    repeat: int
    prompt: Prompt  # If options are shuffled, each repeat has its own prompt.
    replies: dict[int, str]  # By the index of the model in the duel.


class Bout(NamedTuple):
    item: Item
    task: Task
    replies: dict[int, str]


class Contestants:
    """Each model and variant of each run is a contestant. All their replies are held in memory."""

    def __init__(self, sources: Sequence[StoredRun], wanted: Sequence[str]) -> None:
        if len({source.name for source in sources}) < len(sources):
            raise InputError(f"{sources[0].name} is named twice. Name it once, or add another run.")
        for source in sources:
            source.kind.refuse("duel", source.name)
        rows = [
            (source.name, model, variant, row_label(model.name, variant))
            for source in sources
            for model in source.run.models
            for variant in source.snapshot.variants
        ]
        labels = Counter(label for *_, label in rows)
        for pattern in wanted:
            if not any(_is_named(model, label, [pattern]) for _, model, _, label in rows):
                raise InputError(f"--models {pattern} matches none of {', '.join(labels)}.")
        self.models: list[Model] = []
        self._places: dict[tuple[str, str, str | None], int] = {}
        for run, model, variant, label in rows:
            if not wanted or _is_named(model, label, wanted):
                self._places[run, model.name, variant] = len(self.models)
                name = f"{label} ({run})" if labels[label] > 1 else label
                self.models.append(GivenReplies.named(name, model.provider, model.id))
        if len(self.models) < 2:
            raise InputError("A duel needs two models or variants. Name a second run, or model.")
        self._questions: dict[str, dict[int, AnsweredItem]] = defaultdict(dict)  # By id and repeat.
        self._unanswered = 0
        self._others: set[str] = set()  # Ids under which the second run asks something else.
        self._promptless = False

    @property
    def warnings(self) -> list[str]:
        found = []
        if self._unanswered:
            lacking = counted(self._unanswered, "reading")
            found.append(f"There is no reply for {lacking}, so some bouts are left out.")
        if self._others:
            ids = listed(sorted(self._others))
            found.append(f"The runs ask different things as {ids}, so those items are left out.")
        if self._promptless:
            found.append("No prompts are stored, so the judge is shown the items' columns instead.")
        return found

    async def read(self, store: Store, source: StoredRun, where: Sequence[str]) -> None:
        wanted = conditions(where)
        async for page, entries in source.pages(store):
            firsts = (task for entry in entries for each in entry.every for task in each.tasks[:1])
            tasks = await load_tasks(store, firsts)
            for reading in await read_page(store, source, page, entries):
                item = reading.item
                place = self._places.get((source.name, reading.model, reading.variant))
                if place is None or not fits(item.id, item.columns, wanted):
                    continue
                if reading.record.status == "answered":
                    self._add(reading, place, tasks)
                else:
                    self._unanswered += 1

    def bouts(self, criterion: str, limit: int | None) -> dict[str, Bout]:
        sized = [
            (item_id, repeats.values(), count)
            for item_id, repeats in self._questions.items()
            if (count := sum(comb(len(each.replies), 2) for each in repeats.values()))
        ]
        if not sized:
            raise InputError(
                "No item has replies from two models. Name runs of one suite, and check --where."
            )
        if limit:
            ranked = (Candidate(rank_of(each[0]), place) for place, each in enumerate(sized))
            sized = [sized[place] for place in sorted(sample(ranked, limit))]
        if (total := sum(count for *_, count in sized)) > MOST_BOUTS:
            raise InputError(
                f"That is {total:,} bouts, over {MOST_BOUTS:,}. Give --limit or --models."
            )
        names = [model.name for model in self.models]
        return {
            bout.item.id: bout
            for _, repeats, _ in sized
            for each in repeats
            for bout in _bouts_of(each, names, criterion)
        }

    def _add(self, reading: GradedReading, place: int, tasks: Mapping[str, Task]) -> None:
        item, repeat, prompt = reading.item, reading.place.repeat, self._prompt(reading, tasks)
        question = self._questions[item.id].setdefault(
            repeat, AnsweredItem(item, repeat, prompt, {})
        )
        if question.item.columns != item.columns and question.prompt != prompt:
            self._others.add(item.id)
            return
        text = reply_shown(reading)
        # `Choosing` tells the two replies apart by their text, after reasoning is removed from
        # the first. So remove all of it now, or that text would match neither reply.
        while (bare := without_reasoning(Reply(text)).text) != text:
            text = bare
        question.replies[place] = text

    def _prompt(self, reading: GradedReading, tasks: Mapping[str, Task]) -> Prompt:
        """Always the first variant's prompt, so that both orders of a bout show the same one."""
        if not (digests := reading.place.entry.tasks):
            self._promptless = True
            return Prompt((Message("user", (Text(question_shown(reading, tasks)),)),))
        prompt = tasks[digests[0]].prompt
        return Prompt(prompt.messages, prompt.system)


def _bouts_of(question: AnsweredItem, models: Sequence[str], criterion: str) -> Iterator[Bout]:
    source, replies = question.item, question.replies
    again = f", repeat {question.repeat}" if question.repeat else ""
    for one, other in combinations(sorted(replies), 2):
        item = Item(
            f"{source.id}: {models[one]} v {models[other]}{again}",
            source.columns_with_id,
            source.slices,
            criteria=(Criterion(SHOWN_FIRST, judge=criterion),),
            cluster=source.unit,
        )
        rubric = Choosing(criterion, source.reference, (replies[one], replies[other])).as_stored()
        pair = {one: replies[one], other: replies[other]}
        yield Bout(item, Task(question.prompt, rubric), pair)


def _is_named(model: Model, label: str, patterns: Sequence[str]) -> bool:
    return any(
        pattern == label
        or fnmatchcase(model.name, pattern)
        or fnmatchcase(model.name, f"*/{pattern}")
        for pattern in patterns
    )
