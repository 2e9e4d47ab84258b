"""Imports what a path holds: a run that evalq exported, or another tool's results."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.archive.checking import Summary
from evalq.runner.archive.format import is_exported_run
from evalq.runner.archive.importing import import_run
from evalq.runner.harnesses.chats import PromptMaker
from evalq.runner.harnesses.costs import ToolCosts
from evalq.runner.harnesses.finding import read_logs
from evalq.runner.harnesses.grouping import fingerprint, into_runs
from evalq.runner.harnesses.scores import ScoreScale, ToolScores
from evalq.runner.harnesses.storing import ImportedRun
from evalq.runner.local.connect import open_store
from evalq.runner.migrations import migrate
from evalq.runner.runs.planning.draft import run_name
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.tags import parse_tags
from evalq.runner.settings import Settings
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.moving import finish_moving
from evalq.runner.usecases.work import RunResult, graded
from evalq.runner.words import listed
from evalq.workers.store import runs


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    name: str | None = None
    tag: tuple[str, ...] = ()
    score: str | None = None
    scale: str | None = None


@dataclass
class ImportedResults:
    """One run that was made from another tool's results."""

    result: RunResult
    is_new: bool  # False if the same results had been imported before.
    notes: list[str]
    warnings: list[str]


async def import_path(
    settings: Settings, path: Path, options: ImportOptions, listener: Listener
) -> Summary | list[ImportedResults]:
    """Returns the summary of an exported run, or else the runs that were made, oldest first."""
    if not is_exported_run(path):
        return await _import_results(settings, path, options, listener)
    if options != ImportOptions(name=options.name):
        raise InputError(f"{path} is an exported run, which is kept as it is. Give only --name.")
    async with open_store(settings, start_over=True) as store:
        return await import_run(store, path, options.name)


async def _import_results(
    settings: Settings, path: Path, options: ImportOptions, listener: Listener
) -> list[ImportedResults]:
    name, score, scale, tags = options.name, options.score, options.scale, parse_tags(options.tag)
    catalog = settings.catalog  # Loading it first learns the API keys, to keep them out of the run.
    if scale and not score:
        raise InputError("--scale needs --score, which names the score that it is the scale of.")
    prompts, scaled = PromptMaker(), ScoreScale.parse(scale) if scale else None
    with listener.busy(f"Reading {path}"):
        groups = into_runs(read_logs(path, prompts), listener.warn)
    if not groups:
        raise InputError(f"{path} holds no samples. Have the tool log them, and run it again.")
    found = [
        ImportedRun(logs, ToolScores(logs, score, scaled), ToolCosts(logs, catalog))
        for logs in groups
    ]
    known = list(dict.fromkeys(it for each in found for it in each.scores.names))
    if score and score not in known:
        raise InputError(f"--score {score}: {path} has only {listed(known, 20) or 'no scores'}.")
    names, imported = _names(found, name, tags), []
    async with open_store(settings) as store:
        for own_name in names if name else ():
            await runs.refuse_taken_name(store, own_name)
        await migrate(store)
        for each, own_name in zip(found, names, strict=True):
            if is_new := not await runs.get_run(store, own_name):
                stored = await each.save(store, own_name, tags, prompts.images)
            else:  # This also completes an import that was interrupted.
                await each.record(store, stored := await load_run(store, own_name))
            notes = [*each.scores.notes(), *each.costs.notes()]
            warnings = list(each.scores.disagreements())
            imported.append(ImportedResults(await graded(store, stored), is_new, notes, warnings))
        await finish_moving(store, listener)
    return imported


def _names(found: Sequence[ImportedRun], given: str | None, tags: dict[str, str]) -> list[str]:
    """A run is named by its content, so that importing the same results again adds nothing."""
    tasks = [
        re.sub(r"[^A-Za-z0-9]+", "-", it.logs[0].task).strip("-")[:40] or "run" for it in found
    ]
    if given is None:
        contents = (
            f"{fingerprint(it.logs)} {it.scores.main} {it.scores.scale} {tags}" for it in found
        )
        marks = (digest(content.encode())[:8] for content in contents)
        return [f"{task}-{mark}" for task, mark in zip(tasks, marks, strict=True)]
    if len(found) == 1:
        return [run_name(given, "")]
    names, seen = [], Counter[str]()
    for task in tasks:
        seen[task] += 1
        number = f"-{seen[task]}" if tasks.count(task) > 1 else ""
        names.append(run_name(f"{given}-{task}{number}", ""))
    return names
