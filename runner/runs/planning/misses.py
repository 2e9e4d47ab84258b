"""Explains why readings are not cached, by what changed since the last run of the same suite."""

from collections import Counter
from collections.abc import Sequence

from evalq.providers.keys import model_digest
from evalq.providers.kinds import kind_of
from evalq.providers.messages import Prompt
from evalq.providers.model import Model
from evalq.runner.runs.queueing.walk import Cursor, load_tasks
from evalq.runner.runs.snapshot import ReadingPlace, StoredRun
from evalq.workers.job import Task
from evalq.workers.replies import without_reasoning
from evalq.workers.store.connection import Store


class CacheMisses:
    def __init__(self, now: StoredRun, before: StoredRun) -> None:
        self.against, self.over_budget = before.name, before.snapshot.over_budget
        self.reasons: Counter[str] = Counter()
        self._now = now
        self._before = before
        self._by_model = [self._model_reason(model) for model in now.run.models]
        self._tasks_before: dict[tuple[str, str | None], list[str]] = {}

    async def load(self, store: Store) -> None:
        variants = self._before.snapshot.variants
        async for _, entries in self._before.pages(store):
            for entry in entries:
                by_variant = zip(*(each.tasks for each in entry.every), strict=False)
                for variant, tasks in zip(variants, by_variant, strict=False):
                    self._tasks_before[entry.item.id, variant] = list(tasks)

    async def count(self, store: Store, missing: Sequence[Cursor]) -> None:
        digests = [self._task_before(each.place) for each in missing]
        tasks = await load_tasks(store, filter(None, digests))
        for cursor, digest in zip(missing, digests, strict=True):
            self.reasons[self._reason(cursor, tasks.get(digest))] += 1

    def _task_before(self, place: ReadingPlace) -> str:
        variant = self._now.snapshot.variants[place.variant]
        tasks = self._tasks_before.get((place.entry.item.id, variant), [""])
        return tasks[min(place.repeat, len(tasks) - 1)]

    def _model_reason(self, model: Model) -> str | None:
        if self._now.run.salt:
            return "--fresh asks again"
        if model.salt and not model.replies_from:
            return f"{kind_of(model).noun} with no version is asked anew"
        old = next((each for each in self._before.run.models if each.name == model.name), None)
        if old is None:
            return "the model is new"
        if not (kind_of(model).has_provider or model.version):
            return None
        if model_digest(old) == model_digest(model):
            return "that run's replies were its own" if old.salt and not model.salt else None
        changed = [
            name
            for name in model.params.__struct_fields__
            if getattr(model.params, name) != getattr(old.params, name)
        ]
        if model.version != old.version:
            changed.append("the version")
        if model.agent != old.agent:
            changed.append("the agent's settings, files or user")
        changed += [
            f"the quirk {name}"
            for name in sorted({*model.keyed_quirks, *old.keyed_quirks})
            if getattr(model.quirks, name) != getattr(old.quirks, name)
        ]
        return f"{' and '.join(changed) or 'the address or id of the model'} changed"

    def _reason(self, cursor: Cursor, old: Task | None) -> str:
        place, task = cursor.place, cursor.task
        if reason := self._by_model[place.model]:
            return reason
        if cursor.step and cursor.step.call.second_ask:
            return "the default output cap cut the reply off"
        if self._now.snapshot.variants[place.variant] not in self._before.snapshot.variants:
            return "the variant is new"
        if old is None:
            return "the item is new"
        if old.prompt != task.prompt:
            return _prompt_reason(old.prompt, task.prompt)
        if old.turns != task.turns:
            return "a later turn changed"
        if old.item != task.item and (cursor.step and cursor.step.call.prompt.item):
            return "the item's columns changed"
        if place.repeat >= self._before.snapshot.repeats:
            return "the repeat is new"
        if cursor.step and cursor.step.call.judge_ask is not None:
            asked = [
                each and (each.criteria, each.reference, each.scales)
                for each in (old.rubric, task.rubric)
            ]
            if asked[0] != asked[1]:
                return "the criteria changed"
            judge, earlier = self._now.run.judge, self._before.run.judge
            if judge and judge.salt and not judge.replies_from:
                return "a judge with no version is asked anew"
            if (judge and model_digest(judge)) != (earlier and model_digest(earlier)):
                return "the judge changed"
            if any(without_reasoning(reply).text != reply.text for reply in cursor.replies):
                return "the judge is now shown the answer without its reasoning"
        elif old.scenario != task.scenario:
            return "the scenario changed"
        return "that run got no answer"


def _prompt_reason(old: Prompt, new: Prompt) -> str:
    if old.images != new.images:
        return f"the {'PDF' if any(it.is_pdf for it in new.images) else 'image'} changed"
    if (old.system, old.messages) != (new.system, new.messages):
        return "the prompt changed"
    if old.item != new.item:
        return "the item's columns changed"
    if old.episode != new.episode:
        return "the agent's settings changed"
    return "the schema changed" if old.schema != new.schema else "the tools changed"
