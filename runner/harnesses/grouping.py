"""Decides which logs make one run: those of different models on the same items of one task."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec.structs import replace

from evalq.providers.keys import digest
from evalq.runner.harnesses.results import ToolLog
from evalq.workers.values import as_text


def fingerprint(logs: Sequence[ToolLog]) -> str:
    """The same for the same results, whatever file or format they came in."""
    return digest(msgspec.msgpack.encode(logs, order="sorted"))


def into_runs(logs: Sequence[ToolLog], note: Callable[[str], None]) -> list[list[ToolLog]]:
    """Returns each run's logs, oldest run first. A model that was run again starts a new run."""
    by_items: dict[object, list[ToolLog]] = defaultdict(list)
    for log in sorted({fingerprint([log]): log for log in logs}.values(), key=_started):
        if log.readings:
            variants = frozenset(each.variant for each in log.readings)
            by_items[log.tool, log.task, frozenset(log.items), variants].append(log)
        else:
            note(
                f"{log.tool}'s log of {log.model} on {log.task} has no samples, so it is left out."
            )
    runs = [run for same in by_items.values() for run in _split(_named_apart(same), note)]
    return sorted(runs, key=lambda run: _started(run[-1]))


def _started(log: ToolLog) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(log.started).timestamp()
    return 0


def _named_apart(logs: list[ToolLog]) -> list[ToolLog]:
    """If one model was run with different settings, the settings that differ join its name."""
    named = []
    for log in logs:
        others = [each.settings for each in logs if each.model == log.model]
        differing = [
            f"{name}={as_text(value)}"
            for name, value in log.settings.items()
            if value is not None and any(each.get(name) != value for each in others)
        ]
        named.append(replace(log, model=f"{log.model}@{','.join(differing)}") if differing else log)
    return named


def _split(logs: list[ToolLog], note: Callable[[str], None]) -> Iterator[list[ToolLog]]:
    run: list[ToolLog] = []
    questions: dict[str, str] = {}
    for number, log in enumerate(logs, 1):
        if not log.finished and any(it.model == log.model and it.finished for it in logs[number:]):
            note(
                f"An unfinished log of {log.model} on {log.task} is left out, since a later one "
                "is finished. To import it, name its file."
            )
            continue
        own = {each.item: each.question for each in log.readings if each.question}
        has_other_items = any(questions.get(item, it) != it for item, it in own.items())
        if has_other_items or any(each.model == log.model for each in run):
            yield run
            run, questions = [], {}
        run.append(log)
        questions |= own
    yield run
