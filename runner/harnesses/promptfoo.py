"""Reads what `promptfoo eval --output` writes, as JSON or as JSON Lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalq.providers.messages import Reply, Stop, Usage
from evalq.runner.harnesses.chats import PromptMaker, chat_in
from evalq.runner.harnesses.files import read_json, read_json_lines, reading
from evalq.runner.harnesses.results import ToolLog, ToolReading, numbers_in
from evalq.workers.values import as_text

TOOL = "promptfoo"
SIGN = re.compile(rb'"(evalId|promptIdx)"\s*:')

_SCORE = "assertions"  # promptfoo's `score`, which is the weighted mean of a test's assertions.
_ERRORED = 2  # The `failureReason` of a test that got no reply. A failed assertion is 1.
_STOPS: dict[str, Stop] = {"length": "truncated", "content_filter": "refused"}
_PLAIN_NAME = re.compile(r"[\w .:/-]{1,40}")


def read(paths: Sequence[Path], prompts: PromptMaker) -> Iterator[ToolLog]:
    for path in paths:
        with reading(path, "promptfoo's output"):
            if path.suffix.lower() == ".jsonl":
                yield from _logs({"results": {"results": list(read_json_lines(path))}}, prompts)
            else:
                yield from _logs(read_json(path), prompts)


def _logs(output: Any, prompts: PromptMaker) -> Iterator[ToolLog]:
    """Each provider is a model, each prompt a variant, and each test an item."""
    rows = sorted(output["results"]["results"], key=lambda it: (it["testIdx"], it["promptIdx"]))
    models = _models_by_column(rows)
    items = _names({_test(row): row["testCase"].get("description") for row in rows}, "test")
    variants = _names({_prompt(row): row["prompt"].get("label") for row in rows}, "prompt")
    by_model: dict[str, list[ToolReading]] = defaultdict(list)
    repeats: Counter[tuple[str, int]] = Counter()
    for row in rows:
        found = _reading(row, items[_test(row)], prompts)
        found.variant = variants[_prompt(row)] if len(variants) > 1 else None
        found.repeat = repeats[found.item, row["promptIdx"]]
        repeats[found.item, row["promptIdx"]] += 1
        by_model[models[row["promptIdx"]]].append(found)
    for model, readings in by_model.items():
        yield ToolLog(
            tool=TOOL,
            task=(output.get("config") or {}).get("description") or TOOL,
            model=model,
            readings=readings,
            started=output["results"].get("timestamp") or "",
            planned=list(items.values()),
            repeats=0,  # A test may be meant for only some of the providers or prompts.
        )


def _models_by_column(rows: list[Any]) -> dict[int, str]:
    """The model of each column of promptfoo's table. A provider listed twice gets a number."""
    models: dict[int, str] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for column, row in sorted({row["promptIdx"]: row for row in rows}.items()):
        name = row["provider"].get("label") or row["provider"]["id"]
        seen[name, _prompt(row)] += 1
        models[column] = name if (nth := seen[name, _prompt(row)]) == 1 else f"{name} ({nth})"
    return models


def _test(row: Any) -> str:
    """Names a row's test. Each repeat has its own `testIdx`, so that number cannot be used."""
    return str(row.get("repeatGroupId") or as_text([row["testCase"], row.get("vars")]))


def _prompt(row: Any) -> str:
    return as_text(row.get("promptId") or row["prompt"].get("label"))


def _names(labels: dict[str, Any], noun: str) -> dict[str, str]:
    """Uses the user's own labels if they are all short and different, and numbers otherwise."""
    is_plain = all(isinstance(it, str) and _PLAIN_NAME.fullmatch(it) for it in labels.values())
    if is_plain and len(set(labels.values())) == len(labels):
        return labels
    return {key: f"{noun}-{number}" for number, key in enumerate(labels, 1)}


def _reading(row: Any, item: str, prompts: PromptMaker) -> ToolReading:
    response, graded = row.get("response") or {}, row.get("gradingResult") or {}
    tokens = response.get("tokenUsage") or {}
    has_errored = row.get("failureReason") == _ERRORED or (row.get("error") and not graded)
    main = {_SCORE: row["score"], "pass": row["success"]}
    variables = row.get("vars") or {}
    return ToolReading(
        item=item,
        question=as_text(variables),
        columns=(row["testCase"].get("metadata") or {}) | variables,
        prompt=prompts.prompt(chat_in(row["prompt"]["raw"])),
        reply=Reply(
            as_text(response.get("output")),
            stop=_STOPS.get(response.get("finishReason", ""), "done"),
            usage=Usage(tokens["prompt"], tokens.get("completion", 0))
            if tokens.get("prompt")
            else None,
        ),
        error=as_text(row.get("error") or "an error") if has_errored else None,
        # The main scores come first, and a metric of the same name does not replace them.
        scores=numbers_in(main | (row.get("namedScores") or {}) | main),
        reasons={_SCORE: as_text(graded.get("reason"))} if not row["success"] else {},
        cost_usd=row.get("cost") or None,  # promptfoo writes 0 for a price that it does not know.
        latency_s=None if row.get("latencyMs") is None else row["latencyMs"] / 1000,
    )
