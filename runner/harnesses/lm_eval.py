"""Reads what lm-eval writes with `--log_samples`: a file of samples for each task, and totals."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isclose
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.harnesses.chats import PromptMaker, chat_in
from evalq.runner.harnesses.files import read_json, read_json_lines, reading
from evalq.runner.harnesses.results import ToolLog, ToolReading, numbers_in
from evalq.workers.values import as_text

TOOL = "lm-eval"
SIGN = re.compile(rb'"(filtered_resps|gen_args_0|group_subtasks|n-shot)"\s*:')

_KIND = "lm-eval's output"
_DATE = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_FILE_NAME = re.compile(rf"(?:samples_)?(?P<task>.*?)(?:_(?P<date>{_DATE}))?")
_NO_FILTER = ",none"


def read(paths: Sequence[Path], prompts: PromptMaker) -> Iterator[ToolLog]:
    """The files of one evaluation share a folder, and a date at the end of their names."""
    evaluations: dict[tuple[Path, str], dict[str, Path]] = defaultdict(dict)
    for path in paths:
        date = _name_of(path)["date"] or ""
        is_totals = path.suffix.lower() == ".json"
        pattern = f"samples_*_{glob.escape(date)}.jsonl"
        for each in sorted(path.parent.glob(pattern)) if is_totals else [path]:
            evaluations[path.parent, date][_name_of(each)["task"]] = each
    if not evaluations:
        raise InputError(
            f"{paths[0]} has only lm-eval's totals, and no samples are beside it. "
            "Run lm-eval again with --log_samples."
        )
    for (folder, date), tasks in evaluations.items():
        totals_file = next(folder.glob(f"*_{glob.escape(date)}.json"), None)
        with reading(totals_file or folder, _KIND):
            totals = read_json(totals_file) if totals_file else {}
            model = totals.get("model_name") or folder.resolve().name.replace("__", "/")
            started = re.sub(r"T(\d\d)-(\d\d)-", r"T\1:\2:", date)
            blank = ToolLog(tool=TOOL, task="", model=model, readings=[], started=started)
            logs = {task: _log(blank, task, path, totals, prompts) for task, path in tasks.items()}
            yield from _in_groups(logs, totals)


def _name_of(path: Path) -> re.Match[str]:
    found = _FILE_NAME.fullmatch(path.stem)
    assert found, "every part of the pattern is optional"
    return found


def _log(blank: ToolLog, task: str, path: Path, totals: Any, prompts: PromptMaker) -> ToolLog:
    readings: dict[str, ToolReading] = {}
    with reading(path, _KIND):
        rows = 0
        for rows, row in enumerate(read_json_lines(path), 1):  # noqa: B007 - It counts the rows.
            if (item := str(row["doc_id"])) not in readings:  # Each filter has a row of its own.
                readings[item] = _reading(row, prompts)
            values = {f"{it},{row.get('filter', 'none')}": row[it] for it in _metrics(row)}
            readings[item].scores |= (scores := _numbers(values))
            if isinstance(answer := row["filtered_resps"][0], str):
                readings[item].answers |= dict.fromkeys(scores, answer)
        expected = totals.get("n-samples", {}).get(task, {}).get("effective", 0)
        if not rows or rows % len(readings) or len(readings) < expected:
            raise ValueError("some of its samples are missing")
    config, higher = totals.get("config") or {}, totals.get("higher_is_better", {}).get(task, {})
    arguments = config.get("model_args")
    if not isinstance(arguments, dict):
        arguments = dict(re.findall(r"([^,=]+)=([^,]*)", arguments or ""))
    sampling = totals.get("configs", {}).get(task, {}).get("generation_kwargs") or {}
    names = {name for each in readings.values() for name in each.scores}
    return replace(
        blank,
        task=task,
        readings=list(readings.values()),
        settings={name: arguments.get(name) for name in ("revision", "dtype")}
        | {"shots": totals.get("n-shot", {}).get(task), "temperature": sampling.get("temperature")},
        lower_is_better=sorted(it for it in names if higher.get(it.partition(",")[0]) is False),
        reported=_numbers(totals.get("results", {}).get(task, {})),
    )


def _metrics(row: Any) -> list[str]:
    """Older releases do not list a row's metrics, but write them after its hashes."""
    fields = list(row)
    return list(row["metrics"]) if "metrics" in row else fields[fields.index("target_hash") + 1 :]


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return numbers_in({name.removesuffix(_NO_FILTER): it for name, it in values.items()})


def _reading(row: Any, prompts: PromptMaker) -> ToolReading:
    requests, replies = list(row["arguments"].values()), [each[0] for each in row["resps"]]
    prompt = requests[0]["arg_0"]
    if isinstance(replies[0], list):
        # The model wrote nothing: it rated each continuation. They stand likeliest first.
        rated = [
            (float(it[0]), asked["arg_1"]) for it, asked in zip(replies, requests, strict=True)
        ]
        lines = (f"{text.strip()} (log-likelihood {it:.4g})" for it, text in sorted(rated)[::-1])
        text = "\n".join(lines)
    else:
        text = as_text(replies[0])
    return ToolReading(
        item=str(row["doc_id"]),
        question=row.get("doc_hash") or as_text(row["doc"]),
        columns=row["doc"],
        expected=row.get("target"),
        prompt=prompts.prompt(chat_in(prompt[0] if isinstance(prompt, list) else prompt)),
        reply=Reply(text),
    )


def _in_groups(logs: dict[str, ToolLog], totals: Any) -> Iterator[ToolLog]:
    """A group such as `mmlu` becomes one log, if its own score is the mean over all its items."""
    members: dict[str, list[str]] = totals.get("group_subtasks") or {}

    def tasks_in(name: str) -> list[str]:
        return [task for each in members.get(name, ()) for task in tasks_in(each)] or [name]

    for group in sorted(members, key=lambda name: -len(tasks_in(name))):
        tasks, reported = tasks_in(group), _numbers(totals.get("results", {}).get(group, {}))
        if len(tasks) < 2 or not logs.keys() >= set(tasks):
            continue
        readings = [
            replace(each, item=f"{task}/{each.item}", columns=each.columns | {"task": task})
            for task in tasks
            for each in logs[task].readings
        ]
        shared = [name for name in reported if all(name in each.scores for each in readings)]
        means = {name: fmean(each.scores[name] for each in readings) for name in shared}
        if shared and all(isclose(means[name], reported[name]) for name in shared):
            first, *_ = map(logs.pop, tasks)
            yield replace(first, task=group, readings=readings, main=shared, reported=reported)
    yield from logs.values()
