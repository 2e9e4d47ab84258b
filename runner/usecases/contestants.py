"""Who is in a duel, and with which replies."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from math import comb

from evalq.providers.errors import InputError
from evalq.providers.messages import Message, Prompt, Reply, Text
from evalq.providers.model import Model
from evalq.runner.columns import conditions, fits
from evalq.runner.runs.bouts import AnsweredItem, Bout, bouts_of
from evalq.runner.runs.readings import GradedReading, read_page
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.transcript import question_shown, reply_shown
from evalq.runner.runs.walk import load_tasks
from evalq.runner.suites.rows import spread
from evalq.runner.words import counted, listed, row_label
from evalq.workers.job import Task
from evalq.workers.replies import without_reasoning
from evalq.workers.store.connection import Store

MOST_BOUTS = 200_000


class Contestants:
    """Each model and variant of each run is one. Their replies are all held in memory."""

    def __init__(self, sources: Sequence[StoredRun], wanted: Sequence[str]) -> None:
        if len({source.name for source in sources}) < len(sources):
            raise InputError(f"{sources[0].name} is named twice. Name it once, or add another run.")
        if old := next((source for source in sources if source.snapshot.duel), None):
            raise InputError(f"{old.name} is itself a duel. Name {listed(old.snapshot.duel)}.")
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
                # With no base URL, no worker ever calls it.
                self.models.append(Model(name, model.provider, "openai-chat", "", model.id))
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
            found.append(f"{lacking} have no reply. A bout needs both, so theirs are left out.")
        if self._others:
            ids = listed(sorted(self._others))
            found.append(f"The runs ask different things as {ids}, so they do not meet on those.")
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
            (repeats.values(), count)
            for repeats in self._questions.values()
            if (count := sum(comb(len(each.replies), 2) for each in repeats.values()))
        ]
        if not sized:
            raise InputError(
                "No item has replies from two models. Name runs of one suite, and check --where."
            )
        if limit:
            sized = [sized[index] for index in sorted(spread(min(limit, len(sized)), len(sized)))]
        if (total := sum(count for _, count in sized)) > MOST_BOUTS:
            raise InputError(
                f"That is {total:,} bouts, over {MOST_BOUTS:,}. Give --limit or --models."
            )
        names = [model.name for model in self.models]
        return {
            bout.item.id: bout
            for repeats, _ in sized
            for each in repeats
            for bout in bouts_of(each, names, criterion)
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
        # The judge's call finds a reply's rival by its text, which must by then be final.
        while (bare := without_reasoning(Reply(text)).text) != text:
            text = bare
        question.replies[place] = text

    def _prompt(self, reading: GradedReading, tasks: Mapping[str, Task]) -> Prompt:
        """The first variant's, so that both orders of a bout have the same one."""
        if not (digests := reading.place.entry.tasks):
            self._promptless = True
            return Prompt((Message("user", (Text(question_shown(reading, tasks)),)),))
        prompt = tasks[digests[0]].prompt
        return Prompt(prompt.messages, prompt.system)


def _is_named(model: Model, label: str, patterns: Sequence[str]) -> bool:
    return any(
        pattern == label
        or fnmatchcase(model.name, pattern)
        or fnmatchcase(model.name, f"*/{pattern}")
        for pattern in patterns
    )
