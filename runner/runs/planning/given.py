"""Makes a run from replies that were obtained elsewhere."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.kinds import GivenReplies
from evalq.providers.known_secrets import hidden_in
from evalq.providers.messages import Message, Reply, Text
from evalq.providers.model import Model
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.runs.queueing.walk import UNSTARTED, queue_readings
from evalq.runner.runs.results.rows import ExportedRow
from evalq.runner.runs.snapshot import NO_ROW, ReadingPlace, StoredRun
from evalq.runner.suites.items.answers import AnswerColumns, GivenAnswer, read_answers
from evalq.runner.suites.tabular.tables import GivenRows
from evalq.workers.job import Reading, StoredReply, Task
from evalq.workers.steps import Router
from evalq.workers.store import cache, queue
from evalq.workers.store.connection import Store
from evalq.workers.store.prune import relying
from evalq.workers.store.queue import Move, Planned, as_json
from evalq.workers.values import folded

GivenReply = Callable[[ReadingPlace], StoredReply | None]  # What a reading was given, if anything.


class GivenAnswers:
    def __init__(self, path: Path | GivenRows, spec: SuiteSpec, names: AnswerColumns) -> None:
        self.unanswered: list[str] = []
        self._answers: dict[tuple[str, str, int], GivenAnswer] = {}
        graded = {it.looks_at[0] for it in spec.rules.values()}
        for answer in read_answers(path, ExportedRow.__struct_fields__, graded, names):
            first = self._answers.setdefault((answer.model, answer.item, answer.repeat), answer)
            if first is not answer:
                raise InputError(
                    f"{answer.place}: {answer.model} has already answered item {answer.item} "
                    f"({first.place}). Number them in a `repeat` column."
                )
        if not self._answers:
            raise InputError(f"{path} has no answers. It needs rows of model, item and reply.")
        self._named = {(model, item) for model, item, _ in self._answers}

    @property
    def models(self) -> tuple[Model, ...]:
        names = dict.fromkeys(model for model, _, _ in self._answers)
        return tuple(map(GivenReplies.named, names))

    @property
    def extras(self) -> set[str]:
        return {folded(name) for answer in self._answers.values() for name in answer.extra}

    @property
    def repeats(self) -> int:
        return 1 + max(repeat for _, _, repeat in self._answers)

    def answered_items(self, chosen: Iterator[Item], every_id: Iterator[str]) -> Iterator[Item]:
        """The chosen items that some row answers. A row for an unknown item is an error."""
        unseen = {answer.item: answer for answer in self._answers.values()}
        for item in chosen:
            if unseen.pop(item.id, None):
                yield item
            else:
                self.unanswered.append(item.id)
        for item_id in every_id if unseen else ():
            unseen.pop(item_id, None)
        if stray := next(iter(unseen.values()), None):
            raise InputError(
                f"{stray.place}: the suite has no item {stray.item!r}. "
                "Correct the id, or name the right items with --items."
            )

    async def queue(self, store: Store, stored: StoredRun) -> None:
        def row(place: ReadingPlace) -> tuple[str, str, int]:
            return stored.run.models[place.model].name, place.entry.item.id, place.repeat

        def reply(place: ReadingPlace) -> StoredReply | None:
            answer = self._answers.get(row(place))
            return _as_stored(answer, answer.reply) if answer and answer.reply is not None else None

        await queue_given(
            store, stored, reply, lambda it: NO_ROW if self._lacks(*row(it)) else None
        )

    def _lacks(self, model: str, item: str, repeat: int) -> bool:
        """A model need not have every repeat, but it must have every item."""
        if answer := self._answers.get((model, item, repeat)):
            return answer.reply is None
        return not repeat and (model, item) not in self._named


async def queue_given(
    store: Store,
    stored: StoredRun,
    given: GivenReply,
    failure: Callable[[ReadingPlace], str | None] = lambda _: None,
) -> None:
    """Records the given replies, and queues the judge's calls.

    A reading fails if `failure` gives a reason. One with neither a reply nor a reason is left out.
    """
    router = Router(stored.run)
    async with relying(store, stored.name):
        async for page, entries in stored.pages(store):
            places = list(stored.places(page, entries))
            starts = await start_with(store, places, given)
            lacking = [_failed(it, why) for it in places if (why := failure(it))]
            await queue.put(store, stored.name, lacking)
            if stored.run.judge:
                await queue_readings(store, router, starts, asked=True)
            else:
                await queue.put(store, stored.name, [_answered(*start) for start in starts])


async def start_with(
    store: Store, places: Iterable[ReadingPlace], given: GivenReply
) -> list[tuple[ReadingPlace, Reading]]:
    """Caches each given reply under a cache key that no call has, and starts its reading there."""
    starts, replies = [], {}
    for place in places:
        if reply := given(place):
            key = digest(b"given" + msgspec.json.encode(reply))
            replies[key] = reply
            starts.append((place, Reading("pending", (key,))))
    await cache.put_replies(store, replies)
    return starts


def as_given(task: Task) -> Task:
    """No model can take a later turn, so all the user's turns are joined into one prompt."""
    later = (Message("user", (Text(turn),)) for turn in task.turns)
    prompt = replace(task.prompt, messages=(*task.prompt.messages, *later), episode=None)
    return replace(task, prompt=prompt, scenario=None, turns=())


def _as_stored(answer: GivenAnswer, text: str) -> StoredReply:
    return StoredReply(
        hidden_in(
            Reply(
                text,
                stop=answer.stop,
                tool_calls=answer.tool_calls,
                reasoning=answer.reasoning,
                extra=answer.extra,
            )
        ),
        None if answer.cost_usd is None else round(answer.cost_usd * 1e9),
        None if answer.latency_s is None else round(answer.latency_s * 1000),
    )


def _failed(place: ReadingPlace, why: str) -> Planned:
    move = Move.to_record(Reading("failed", error=why))
    return Planned(place.number, move, asked=as_json(UNSTARTED))


def _answered(place: ReadingPlace, start: Reading) -> Planned:
    move = Move.to_record(Reading("answered", start.trail))
    return Planned(place.number, move, asked=as_json(start))
