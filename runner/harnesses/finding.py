"""Finds the result files at a path, and has each tool's reader read its own."""

import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.known_secrets import hidden_in
from evalq.runner.harnesses import inspect_ai, kaggle, lm_eval, promptfoo
from evalq.runner.harnesses.chats import PromptMaker
from evalq.runner.harnesses.files import reading
from evalq.runner.harnesses.results import ToolLog

# Each has TOOL, its name; SIGN, a pattern that stands near the start of its files; and `read`.
_READERS = (inspect_ai, promptfoo, lm_eval, kaggle)
_START_BYTES = 2**20
_WHAT_IS_READ = (
    "evalq imports Inspect's logs (.eval or .json), the output of `promptfoo eval -o FILE.json`, "
    "what lm-eval writes with --log_samples, the .run.json files of kaggle-benchmarks, and a file "
    "from `evalq cache export`. For a table of replies, use `evalq grade`."
)


def read_logs(path: Path, prompts: PromptMaker) -> list[ToolLog]:
    """Reads every file before anything is stored, so that a damaged one imports nothing."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. {_WHAT_IS_READ}")
    files: dict[ModuleType, list[Path]] = {}
    for file in _files_in(path) if path.is_dir() else [path]:
        if reader := _reader_of(file):
            files.setdefault(reader, []).append(file)
    logs = []
    for reader, own in files.items():
        for log in reader.read(own, prompts):
            with reading(own[0] if len(own) == 1 else path, f"what {reader.TOOL} writes"):
                # Decoding checks the type of every value that came from the file.
                log = msgspec.msgpack.decode(msgspec.msgpack.encode(log), type=ToolLog)
                logs.append(hidden_in(log))
    if not logs:
        raise InputError(f"{path} holds no results that evalq knows. {_WHAT_IS_READ}")
    return logs


def _files_in(folder: Path) -> Iterator[Path]:
    """Leaves out hidden folders and installed packages, which hold other people's examples."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and name not in ("node_modules", "site-packages")
        )
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _reader_of(file: Path) -> ModuleType | None:
    suffix = file.suffix.lower()
    if suffix not in (".eval", ".json", ".jsonl") or not file.is_file():
        return None
    if suffix == ".eval" or file.name.endswith(".run.json"):
        return inspect_ai if suffix == ".eval" else kaggle
    with file.open("rb") as opened:
        start = opened.read(_START_BYTES)
    # A file's own fields come before any text that it quotes, so the earliest sign decides.
    signs = {found.start(): reader for reader in _READERS if (found := reader.SIGN.search(start))}
    return signs[min(signs)] if signs else None
