"""Reads the `.run.json` files of kaggle-benchmarks.

A task that is run on a table has a sub-run for each row. Each of those is an item. It is written
both inside the outer run's file and to a file of its own, whose name has the row's index.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalq.providers.keys import digest
from evalq.providers.messages import Reply, Usage
from evalq.runner.harnesses.chats import Chat, PromptMaker, reply_of, words_of
from evalq.runner.harnesses.files import parse, read_json, reading
from evalq.runner.harnesses.results import ToolLog, ToolReading, numbers_in
from evalq.workers.values import as_text

TOOL = "kaggle-benchmarks"
SIGN = re.compile(rb'"taskVersion"\s*:\s*\{')

_KIND = "a run of kaggle-benchmarks"
_MAIN = ["score", "composite", "correct", "accuracy"]  # A result's entries have no order.
_RETURNS_A_COUNT = re.compile(r"->\s*\S*uple\[int,\s*int\]")

_Found = tuple[str, ToolReading]  # A model, and one of its readings.


def read(paths: Sequence[Path], prompts: PromptMaker) -> Iterator[ToolLog]:
    alone: dict[str, _Found] = {}  # The runs that have a file of their own, by their identity.
    heads: dict[str, tuple[str, str]] = {}  # For each of those, its task and when it started.
    rows: dict[str, str] = {}  # And the index of its row, if it has one.
    outer: list[tuple[str, ToolLog, dict[str, _Found]]] = []
    inner: set[str] = set()
    for path in paths:
        with reading(path, _KIND):
            run = read_json(path)
            identity, task = _identity(run), run["taskVersion"]["name"]
            inner.update(map(_identity, _below(run)))
            if (items := list(_items(run))) != [run]:
                found = {_identity(each): _reading(each, run, prompts) for each in items}
                log = _blank(task, run.get("startTime", ""))
                log.reported = {} if _error(run) else _scores(run)
                outer.append((identity, log, found))
                continue
            alone[identity], heads[identity] = _reading(run, run, prompts), (task, _start(run))
            model = re.sub(r"\W", ".?", alone[identity][0])
            if row := re.search(rf"-run_param_id_(.+?)(_{model})?\.run\.json$", path.name):
                rows[identity] = row[1]
    by_task: dict[str, dict[str, _Found]] = defaultdict(dict)
    for identity in sorted(alone.keys() - inner, key=lambda each: (heads[each], each)):
        by_task[heads[identity][0]][identity] = alone[identity]
    outer += [("", _blank(task, heads[next(iter(it))][1]), it) for task, it in by_task.items()]
    for identity, log, found in outer:
        if identity not in inner:
            yield from _by_model(log, found, rows)


def _blank(task: str, started: str) -> ToolLog:
    return ToolLog(tool=TOOL, task=task, model="", readings=[], started=started, main=_MAIN)


def _by_model(blank: ToolLog, found: dict[str, _Found], rows: dict[str, str]) -> Iterator[ToolLog]:
    """Items are named by their rows. Without those, only their prompts can tell them apart."""
    by_model: dict[str, list[ToolReading]] = defaultdict(list)
    seen: Counter[tuple[str, str]] = Counter()
    for identity, (model, each) in found.items():
        name = rows[identity] if rows.keys() >= found.keys() else each.item
        seen[model, name] += 1
        each.item = name if seen[model, name] == 1 else f"{name}-{seen[model, name]}"
        by_model[model].append(each)
    for model, readings in by_model.items():
        readings.sort(key=lambda each: (len(each.item), each.item))
        reported = blank.reported if len(by_model) == 1 else {}
        yield replace(blank, model=model, readings=readings, reported=reported)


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
    if not run.get("subruns") or any(each["role"] == "assistant" for each in _chat(run)):
        yield run
    else:
        yield from (item for each in run["subruns"] for item in _items(each))


def _requests(run: Any) -> list[Any]:
    """The requests of the model under test. A judge's are in a conversation of their own."""
    model = run.get("modelVersion", {}).get("slug")
    conversations = [each.get("requests", []) for each in run.get("conversations", ())]
    own = [
        requests
        for requests in conversations
        if any(it.get("senderName") == model for each in requests for it in each["contents"])
    ]
    return [request for requests in own or filter(None, conversations) for request in requests]


def _chat(run: Any) -> Chat:
    return [
        {
            "role": content.get("role", "").removeprefix("CONTENT_ROLE_").lower(),
            "name": content.get("senderName"),
            "content": list(map(_part, content.get("parts", ()))),
        }
        for request in _requests(run)
        for content in request["contents"]
    ]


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
    chat = _chat(run)
    replies = [each for each in chat if each["role"] == "assistant"]
    asked = chat.index(replies[0]) if replies else len(chat)
    metrics = [each["metrics"] for each in _requests(run) if each.get("metrics")]

    def total(name: str) -> int:
        return sum(int(each.get(name, 0)) for each in metrics)

    prompt = prompts.prompt(chat[:asked])
    question = digest(as_text(prompt).encode())[:8]
    usage = Usage(total("inputTokens"), total("outputTokens")) if metrics else None
    cost = total("inputTokensCostNanodollars") + total("outputTokensCostNanodollars")
    failed = [it for it in run.get("assertions", ()) if not it["status"].endswith("PASSED")]
    result = run.get("results", [{}])[0].get("dictResult", {})
    slugs = [each.get("modelVersion", {}).get("slug") for each in (run, outer)]
    return next(filter(None, [*slugs, *(it["name"] for it in replies)]), "unknown"), ToolReading(
        item=question,
        question=question if asked else "",
        prompt=prompt,
        reply=reply_of(
            chat[asked:],
            Reply(
                words_of(replies[-1]) if replies else "",
                usage=usage,
                extra={name: it for name, it in result.items() if name not in _scores(run)},
            ),
        ),
        error=_error(run),
        scores=_scores(run),
        reasons={"result": " ".join(it.get("expectation", "") for it in failed)} if failed else {},
        cost_usd=cost / 1e9 or None,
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
