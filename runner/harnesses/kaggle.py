"""Reads the `.run.json` files of kaggle-benchmarks.

A task that is run on a table has a sub-run for each row. Each of those is an item. It is written
both inside the outer run's file and to a file of its own, whose name has the row's index.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import isclose
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from evalq.providers.keys import digest
from evalq.providers.messages import Reply, Usage
from evalq.runner.harnesses.chats import Chat, PromptMaker, reply_of, words_of
from evalq.runner.harnesses.files import parse, read_json, reading
from evalq.runner.harnesses.results import ToolLog, ToolReading, numbers_in
from evalq.workers.values import as_text

TOOL = "kaggle-benchmarks"
SIGN = re.compile(rb'"taskVersion"\s*:\s*\{')

_KIND = "a run of kaggle-benchmarks"
# A result that is a dict is stored in no order, so its main entry is known only by its name.
_MAIN = ["score", "composite", "correct", "accuracy"]
_RETURNS_A_COUNT = re.compile(r"->\s*\S*uple\[int,\s*int\]")

_Found = tuple[str, ToolReading]  # A model, and one of its readings.


class _RunFile(NamedTuple):
    started: str
    task: str
    identity: str
    is_one_item: bool
    items: dict[str, _Found]  # By the identity of each item's own run.
    reported: dict[str, float]


def read(paths: Sequence[Path], prompts: PromptMaker) -> Iterator[ToolLog]:
    files: list[_RunFile] = []
    rows: dict[str, str] = {}  # The index of each run's row in its table, by the run's identity.
    inner: set[str] = set()
    for path in paths:
        with reading(path, _KIND):
            run = read_json(path)
            task, identity = as_text(run["taskVersion"]["name"]), _identity(run)
            runs = list(_items(run))
            items = {_identity(each): _reading(each, run, prompts) for each in runs}
            reported = {} if _error(run) else _scores(run)
            files.append(_RunFile(_start(run), task, identity, runs[0] is run, items, reported))
            inner.update(map(_identity, _below(run)))
            model = re.sub(r"\W", ".?", run.get("modelVersion", {}).get("slug") or "")
            if row := re.search(rf"-run_param_id_(.+?)(_{model})?\.run\.json$", path.name):
                rows[identity] = row[1]
    # Runs that no outer run holds are the items of their own task.
    loose: dict[str, _RunFile] = {}
    for file in sorted(files, key=lambda each: (each.started, each.identity)):
        if file.identity in inner:
            continue
        if file.is_one_item:
            loose.setdefault(file.task, file._replace(reported={})).items.update(file.items)
        else:
            yield from _by_model(file, rows)
    for file in loose.values():
        yield from _by_model(file, rows)


def _by_model(file: _RunFile, rows: dict[str, str]) -> Iterator[ToolLog]:
    """Items are named by their rows. Without those, only their prompts can tell them apart."""
    by_model: dict[str, list[ToolReading]] = defaultdict(list)
    seen: Counter[tuple[str, str]] = Counter()
    has_rows = rows.keys() >= file.items.keys()
    for identity, (model, each) in file.items.items():
        name = rows[identity] if has_rows else each.item
        seen[model, name] += 1
        each.item = name if seen[model, name] == 1 else f"{name}-{seen[model, name]}"
        by_model[model].append(each)
    for model, readings in by_model.items():
        readings.sort(key=lambda each: (len(each.item), each.item))
        log = ToolLog(tool=TOOL, task=file.task, model=model, readings=readings, main=_MAIN)
        log.started, log.reported = file.started, file.reported if len(by_model) == 1 else {}
        _find_main_score(log)
        yield log


def _find_main_score(log: ToolLog) -> None:
    """Where the rows return dicts, the outer task's result is usually the mean of one entry."""
    scored = [each.scores for each in log.readings if not each.error]
    if "result" in log.reported and scored and "result" not in scored[0]:
        total = log.reported["result"]
        names = [it for it in (*_MAIN, *scored[0]) if all(it in each for each in scored)]
        same = [it for it in names if isclose(fmean(each[it] for each in scored), total)]
        log.main = same + names
        log.reported = dict.fromkeys(log.main[:1], total)


def _identity(run: Any) -> str:
    return f"{run.get('pyRunId')} {_start(run)} {as_text(run.get('modelVersion'))}"


def _start(run: Any) -> str:
    return as_text(run.get("startTime"))


def _below(run: Any) -> Iterator[Any]:
    for each in run.get("subruns", ()):
        yield each
        yield from _below(each)


def _items(run: Any) -> Iterator[Any]:
    """A run that talks to a model itself is one item, whatever helper tasks it ran."""
    if not run.get("subruns") or _replies(_conversations(run)):
        yield run
    else:
        yield from (item for each in run["subruns"] for item in _items(each))


def _conversations(run: Any) -> list[list[Any]]:
    """The requests of each conversation in which the model under test speaks."""
    model = run.get("modelVersion", {}).get("slug")
    every = [each["requests"] for each in run.get("conversations", ()) if each.get("requests")]
    own = [it for it in every if any(message["name"] == model for message in _chat(it))]
    return own or every


def _chat(requests: list[Any]) -> Chat:
    return [
        {
            "role": content.get("role", "").removeprefix("CONTENT_ROLE_").lower(),
            "name": content.get("senderName"),
            "content": list(map(_part, content.get("parts", ()))),
        }
        for request in requests
        for content in request["contents"]
    ]


def _replies(conversations: list[list[Any]]) -> Chat:
    """Only the first conversation counts, since the same model may judge itself in a later one."""
    return [each for each in _chat(next(iter(conversations), [])) if each["role"] == "assistant"]


def _part(part: Any) -> dict[str, Any]:
    if held := part.get("inlineData"):
        return {"type": "image", "image": f"data:{held['mimeType']};base64,{held['data']}"}
    if "fileData" in part:
        return {"type": "file"}
    text = part.get("text", "")
    if text.startswith(('"{', '"[')):  # A typed answer is written as JSON twice over.
        with suppress(ValueError):
            text = parse(text)
    return {"type": "text", "text": text}


def _reading(run: Any, outer: Any, prompts: PromptMaker) -> _Found:
    conversations = _conversations(run)
    requests = [request for each in conversations for request in each]
    chat, replies, scores = _chat(requests), _replies(conversations), _scores(run)
    asked = chat.index(replies[0]) if replies else len(chat)
    metrics = [each["metrics"] for each in requests if each.get("metrics")]

    def total(name: str) -> int:
        return sum(int(each.get(name, 0)) for each in metrics)

    result = run.get("results", [{}])[0].get("dictResult", {})
    last = Reply(
        words_of(replies[-1]) if replies else "",
        usage=Usage(total("inputTokens"), total("outputTokens")) if metrics else None,
        extra={name: result[name] for name in sorted(result) if name not in scores},
    )
    prompt = prompts.prompt(chat[:asked])
    question = digest(as_text(prompt).encode())[:8]
    cost_nanousd = total("inputTokensCostNanodollars") + total("outputTokensCostNanodollars")
    failed = [it for it in run.get("assertions", ()) if not it["status"].endswith("PASSED")]
    slugs = [each.get("modelVersion", {}).get("slug") for each in (run, outer)]
    model = as_text(next(filter(None, [*slugs, *(each["name"] for each in replies)]), "unknown"))
    return model, ToolReading(
        item=question,
        question=question if asked else "",
        prompt=prompt,
        reply=reply_of(chat[asked:], last),
        error=_error(run),
        scores=scores,
        reasons={"result": " ".join(it.get("expectation", "") for it in failed)} if failed else {},
        cost_usd=cost_nanousd / 1e9 or None,
        latency_s=total("totalBackendLatencyMs") / 1000 or None,
    )


def _error(run: Any) -> str | None:
    if run["state"].endswith("COMPLETED"):
        return None
    traceback = as_text(run.get("errorMessage")).strip()
    last = re.findall(r"^\S*(?:Error|Exception)\b.*", traceback, re.MULTILINE)
    return (last[-1] if last else traceback) or "it did not finish"


def _scores(run: Any) -> dict[str, float]:
    result = run.get("results", [{}])[0]
    if "dictResult" in result:
        return numbers_in(dict(sorted(result["dictResult"].items())))
    if (number := result.get("numericResult")) is None:
        return numbers_in({"result": result.get("booleanResult")})
    value = number.get("value", 0)  # The file leaves out a zero.
    if _RETURNS_A_COUNT.search(run["taskVersion"].get("definition", "")):
        value /= number.get("confidenceInterval") or 1  # It holds how many there were in all.
    return numbers_in({"result": value})
