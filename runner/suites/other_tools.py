"""Recognises another tool's task or results where a suite was expected, and says what to do."""

import re
import shlex
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.providers.typed_paths import typed_path

_START_BYTES = 2**18
_SUFFIXES = (".py", ".ipynb", ".yaml", ".yml", ".json", ".js", ".ts", ".mjs", ".cjs")


def refuse_another_tools_file(reference: str) -> None:
    """Looks only at the file's name and text. It runs none of its code."""
    path = typed_path(re.sub(r"(?<=\.py)@\w+$", "", reference))  # Inspect's FILE@TASK.
    if path.is_dir() and not (path / "suite.toml").exists():
        path = next(path.glob("promptfooconfig.*"), path)
    if not path.is_file():
        return
    if path.name.endswith((".eval", ".run.json", ".evalq")):
        raise InputError(
            f"{path} holds results, and is not a suite. "
            f"`evalq import {shlex.quote(str(path))}` makes a run of them."
        )
    if path.suffix.lower() in _SUFFIXES and (found := _commands_for(path, reference)):
        what, command, results = found
        raise InputError(
            f"{path} is {what}, and not an evalq suite. To run it as it is, with evalq's limits, "
            f"budget and cache, and then read its results:\n\n  {command}\n  evalq import {results}"
        )


def _commands_for(path: Path, reference: str) -> tuple[str, str, str] | None:
    """What the file is, the command that runs it, and where that puts its results."""
    with path.open("rb") as file:
        text = file.read(_START_BYTES).decode("utf-8-sig", "replace")
    quoted = shlex.quote(str(path))

    def has(settings: str) -> bool:
        """Whether the file has one of these at its top level. A list of items has none."""
        if path.suffix.lower() == ".json":
            return text.lstrip().startswith("{") and bool(re.search(rf'"({settings})"\s*:', text))
        return bool(re.search(rf"^({settings})\s*:", text, re.MULTILINE))

    if path.suffix.lower() in (".py", ".ipynb"):
        if re.search(r"\b(from|import) inspect_(ai|evals)\b", text):
            command = f"inspect eval {shlex.quote(reference)} --model openai/MODEL"
            return "an Inspect task", f"evalq exec -- {command}", "logs/"
        if re.search(r"\b(from|import) kaggle_benchmarks\b", text):
            program = "python" if path.suffix.lower() == ".py" else "jupyter execute"
            command = f"LLM_DEFAULT=MODEL evalq exec -- {program} {quoted}"
            return "a kaggle-benchmarks task", command, "."
    elif path.stem == "promptfooconfig" or (has("providers|targets") and has("prompts|tests")):
        if not has("evalId"):
            command = f"evalq exec -- promptfoo eval -c {quoted} -o results.json"
            return "a promptfoo config", command, "results.json"
    elif has("task") and has("doc_to_text|dataset_path"):
        command = (
            "evalq exec -- sh -c 'lm_eval --model local-chat-completions --apply_chat_template "
            "--model_args model=MODEL,base_url=$OPENAI_BASE_URL/chat/completions "
            "--include_path FOLDER --tasks TASK --log_samples --output_path results/'"
        )
        return "an lm-eval task", command, "results/"
    return None
