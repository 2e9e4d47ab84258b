"""Reads Inspect's logs, as `.eval` archives or as JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalq.providers.messages import Reply, Stop, Usage
from evalq.runner.harnesses.chats import PromptMaker, chat_in, reply_of, words_of
from evalq.runner.harnesses.files import read_json, reading, unzipped
from evalq.runner.harnesses.results import ToolLog, ToolReading, numbers_in
from evalq.workers.values import as_text

TOOL = "Inspect"
SIGN = re.compile(rb'"eval"\s*:\s*\{')

# The numbers that Inspect's own metrics give to letters and words.
_LETTERS = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}
_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
_SETTINGS = ("temperature", "top_p", "max_tokens", "reasoning_effort", "reasoning_tokens")
_ATTACHMENT = "attachment://"


def read(paths: Sequence[Path], prompts: PromptMaker) -> Iterator[ToolLog]:
    for path in paths:
        with reading(path, "an Inspect log"):
            if path.suffix.lower() == ".eval":
                with unzipped(path) as archive:
                    # A log gets its header at the end, so one that was killed has only its start.
                    head = (
                        "header.json" if "header.json" in archive.sizes else "_journal/start.json"
                    )
                    names = [name for name in archive.sizes if re.match(r"samples/.*\.json", name)]
                    yield _log(archive.read(head), map(archive.read, names), prompts)
            elif "eval" in (log := read_json(path)):  # An eval set's index has it further in.
                yield _log(log, log.get("samples") or (), prompts)


def _log(head: Any, samples: Iterable[Any], prompts: PromptMaker) -> ToolLog:
    spec, results = head["eval"], head.get("results") or {}
    config = (spec.get("model_generate_config") or {}) | (head.get("plan", {}).get("config") or {})
    readings = [_reading(sample, spec["model"], prompts) for sample in samples]
    names = {name for each in readings for name in each.scores}
    for each in readings:  # Among numbers, Inspect counts a word that it does not know as 0.
        each.scores |= dict.fromkeys(sorted(names & each.reply.extra.keys()), 0)

    def name_of(scorer: str, key: str) -> str:
        return f"{scorer}.{key}" if f"{scorer}.{key}" in names else key

    totals = [(name_of(it.get("scorer"), it["name"]), it) for it in results.get("scores") or ()]
    reported: dict[str, Any] = {}
    for name, total in totals:
        for metric in {"accuracy", "mean"} & total["metrics"].keys():
            reported.setdefault(name, total["metrics"][metric]["value"])
    headline = results.get("headline") or {}
    reducers = " ".join(spec["config"].get("epochs_reducer") or ())
    return ToolLog(
        tool=TOOL,
        task=spec["task"].rpartition("/")[2],
        model=spec["model"],
        readings=sorted(readings, key=lambda each: (len(each.item), each.item, each.repeat)),
        started=spec["created"],
        finished=head.get("status") == "success",
        settings=(spec.get("task_args") or {}) | {name: config.get(name) for name in _SETTINGS},
        planned=list(map(str, spec["dataset"].get("sample_ids") or ())),
        repeats=spec["config"].get("epochs") or 1,
        main=[name_of(headline.get("scorer", ""), headline.get("score", "")), *dict(totals)],
        reported=numbers_in(reported),
        pass_at_k=list(map(int, re.findall(r"pass_at_(\d+)", reducers))),
    )


def _reading(sample: Any, model: str, prompts: PromptMaker) -> ToolReading:
    attached = sample.get("attachments") or {}
    question = "\n\n".join(map(words_of, _resolved(chat_in(sample["input"]), attached)))
    chat = _resolved(sample.get("messages") or chat_in(sample["input"]), attached)
    # Worked examples are assistant messages too, but the model did not generate them.
    generated = (at for at, it in enumerate(chat) if it.get("source") == "generate")
    asked = next(generated, len(chat) - (chat[-1]["role"] == "assistant"))
    output = _resolved(sample.get("output") or {}, attached)
    choice = (output.get("choices") or [{"message": {}}])[0]
    usage = (sample.get("model_usage") or {}).get(model) or {}
    text = output.get("completion") or words_of(choice["message"])
    values, scored = _scores(sample.get("scores") or {})

    def said(field: str) -> dict[str, str]:
        """Many scorers only repeat the reply there."""
        return {name: it[field] for name, it in scored.items() if it.get(field) not in (None, text)}

    last = Reply(
        text,
        stop=_STOPS.get(choice.get("stop_reason"), "done"),
        usage=_usage(usage) if usage else None,
        reasoning=words_of(choice["message"], "reasoning"),
        extra={name: value for name, value in values.items() if isinstance(value, str)},
    )
    columns = {"input": question, "target": sample.get("target"), "choices": sample.get("choices")}
    return ToolReading(
        item=str(sample["id"]),
        question=question,
        repeat=sample["epoch"] - 1,
        columns=(sample.get("metadata") or {}) | {k: it for k, it in columns.items() if it},
        expected=sample.get("target") or None,
        prompt=prompts.prompt(chat[:asked]),
        reply=reply_of(chat[asked:], last),
        error=_error(sample["error"]["message"]) if sample.get("error") else None,
        scores=numbers_in(values),
        reasons=said("explanation"),
        answers=said("answer"),
        cost_usd=usage.get("total_cost"),
        latency_s=sample.get("working_time"),
    )


def _scores(by_scorer: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each score's value and whole record. A dict or a list gives a score for each of its parts."""
    values, records = {}, {}
    for scorer, score in by_scorer.items():
        value = score["value"]
        if isinstance(value, list):
            value = dict(enumerate(value, 1))
        parts = value.items() if isinstance(value, dict) else [("", value)]
        named = {f"{scorer}.{key}" if key else scorer: _as_number(each) for key, each in parts}
        values.update(named)
        records[next(iter(named), scorer)] = score
    return values, records


def _as_number(value: object) -> object:
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return float(value)
    return _LETTERS.get(value, _WORDS.get(value.lower(), value))


def _usage(usage: dict[str, Any]) -> Usage:
    """evalq counts cached tokens in the input, and reasoning in the output.

    Whether Inspect does depends on its release and on the provider. Its total shows which.
    """
    read, written = (usage.get(f"input_tokens_cache_{it}") or 0 for it in ("read", "write"))
    reasoning, total = usage.get("reasoning_tokens") or 0, usage.get("total_tokens")
    sent, received = usage["input_tokens"], usage["output_tokens"]
    if sent + received != total:
        sent += read + written
    if sent + received + reasoning == total:
        received += reasoning
    return Usage(sent, received, read, written, reasoning)


def _error(message: str) -> str:
    """A provider's error comes after a copy of the whole request, which is left out."""
    return message.rpartition("\\n\\n")[2].replace("\\'", "'").removesuffix("')") or message


def _resolved(value: Any, attached: dict[str, str]) -> Any:
    """Inspect stores images and long texts once, and refers to them where they are used."""
    if attached and isinstance(value, dict):
        return {name: _resolved(each, attached) for name, each in value.items()}
    if attached and isinstance(value, list):
        return [_resolved(each, attached) for each in value]
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return as_text(attached.get(value.removeprefix(_ATTACHMENT), value))
    return value
