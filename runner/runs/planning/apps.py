"""Fits a run's tasks to its apps, and warns of inputs that an app lacks and of stale replies."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.kinds import kind_of
from evalq.providers.model import Model
from evalq.runner.grading.spec import Item
from evalq.runner.words import counted, listed
from evalq.workers.job import Run, Task
from evalq.workers.store.connection import Store
from evalq.workers.store.state import read_run_state

_BY_ITEM = ("item", "session")  # A session's id is made from the item's.


class Kept:
    """The names in `extra` that some model of a run may give."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._kinds = list(map(kind_of, models))

    def __contains__(self, name: object) -> bool:
        return any(kind.may_give(name) for kind in self._kinds)


class Fit:
    """Checks that each model takes every input of the tasks, and gives what their rubrics quote."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._models = models
        # What the tasks hold, under the inputs that can carry it. An app needs one of those.
        self._needs: dict[tuple[str, ...], str] = {}
        self._takes_item = any(kind_of(it).takes(name) for it in models for name in _BY_ITEM)
        self._has_system_text = False
        self._quoted: set[str] = set()
        self._run_together: dict[str, None] = {}

    def fitted(self, item: Item, task: Task) -> Task:
        prompt = task.prompt
        if task.has_many_turns or prompt.episode:
            # An app that takes `session` remembers the turns in which it took part.
            self._needs["messages", "session"] = "the earlier turns"
        if len(prompt.messages) > 1:
            self._needs["messages",] = "the earlier turns"
            if any(one.role == other.role == "user" for one, other in pairwise(prompt.messages)):
                self._run_together[item.id] = None
        self._has_system_text |= bool(prompt.system)
        if prompt.tools:
            self._needs["tools",] = "the tools"
        if fresh := set(item.extras) - self._quoted:
            self._quoted |= fresh
            self._refuse_unkept(fresh)
        if self._takes_item:
            return replace(task, item={**item.columns, "id": item.columns.get("id", item.id)})
        return task

    def models_for_tasks(self, models: Sequence[Model]) -> tuple[Model, ...]:
        """The models, with each app set to be given the system text of the tasks."""
        return tuple(
            kind_of(it).for_system_text() if self._has_system_text else it for it in models
        )

    @property
    def warnings(self) -> list[str]:
        lacks = (
            f"{model.name} does not take `{names[0]}`, so it is not given {what}."
            for model in self._models
            for names, what in self._needs.items()
            if not any(map(kind_of(model).takes, names))
        )
        found = list(dict.fromkeys(lacks))
        found += [
            f"{model.name} gives no `{name}` for the judge, so it will have no score."
            for model in self._models
            for name in sorted(self._quoted)
            if not kind_of(model).may_give(name)
        ]
        if together := list(self._run_together):
            found.append(
                f"In {counted(len(together), 'item')} ({listed(together)}), user messages that "
                "follow each other are sent in one request. For a reply to each, use `turns`."
            )
        return found

    def _refuse_unkept(self, names: set[str]) -> None:
        for name in sorted(names):
            if name not in Kept(self._models):
                raise InputError(
                    f"The judge is to be shown `extra.{name}`, which none of the models gives. "
                    f'Name an app that has keep = {{ {name} = "…" }}, or that returns it.'
                )


def refuse_unseen_tool_results(models: Sequence[Model]) -> None:
    """A tool's result is only in `messages`, so an app without them would work blind."""
    if blind := next((it for it in models if not kind_of(it).takes("messages")), None):
        raise InputError(
            f"{blind.name} does not take `messages`, so it would never see what the tools of "
            "[agent] return. Let it take `messages` and `tools`. If the app runs tools of its "
            "own, remove `tools`, `mcp` and `shell` from [agent]."
        )


def refuse_unread_wording(models: Sequence[Model], option: str) -> None:
    """An app that takes only `item` words its own question, so this option would not reach it."""
    for model in models:
        if not any(map(kind_of(model).takes, ("prompt", "messages"))):
            raise InputError(
                f"{option} would not reach {model.name}, which takes neither `prompt` nor "
                f"`messages`. Let it take one, or drop {option}."
            )


async def stale_passes(store: Store, run: Run) -> list[str]:
    """Warnings for models that passed a gate on cached replies alone, and may have changed since.

    A vendor's name always stands for the same model. A user's own server or app may not.
    """
    found = []
    for model, lane in zip(run.models, (await read_run_state(store, run)).lanes, strict=False):
        may_change = model.version or not (model.quirks.elastic or model.simulated)
        uncalled = kind_of(model).is_called and lane.answered and not lane.calls.get("reply")
        if may_change and uncalled and not model.replies_from:
            step = (
                f"change its version from {model.version}"
                if model.version
                else "give it a `version`"
            )
            found.append(
                f"{model.name} passed on cached replies alone: {run.name} did not call it. If the "
                f"model or app behind that name has changed, {step}, or use --fresh."
            )
    return found
