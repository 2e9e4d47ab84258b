"""The process in which a file's function runs, so that its crash is not the run's.

It is started as `python -m … SOCKET FILE:NAME`, and speaks JSON lines on that socket.
"""

import asyncio
import importlib
import importlib.util
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import msgspec

from evalq.providers.apps.invoking import AppResponse, Invoker, described
from evalq.providers.errors import Failure, InputError
from evalq.providers.installing import how_to_install
from evalq.providers.messages import Value


class Greeting(Value, frozen=True):
    takes: tuple[str, ...] = ()
    problem: str | None = None


class Asked(Value, frozen=True):
    number: int
    values: dict[str, Any]
    timeout_s: float


class Answered(Value, frozen=True):
    number: int
    response: AppResponse | None = None
    failure: Failure | None = None


def main(descriptor: int, reference: str) -> None:
    link, lines = socket.socket(fileno=descriptor), SimpleQueue[bytes]()
    link.set_inheritable(False)
    threading.Thread(target=_listen, args=(link, lines), daemon=True).start()

    def tell(message: Greeting | Answered) -> None:
        link.sendall(msgspec.json.encode(message) + b"\n")

    try:
        invoker = Invoker(_load(reference), reference)
    except InputError as error:
        tell(Greeting(problem=str(error)))
        return
    tell(Greeting(tuple(invoker.parameters)))

    async def answer(asked: Asked) -> None:
        outcome = await invoker(asked.values, asked.timeout_s)
        if isinstance(outcome, Failure):
            tell(Answered(asked.number, failure=outcome))
        else:
            tell(Answered(asked.number, outcome))

    loop, running = asyncio.new_event_loop(), set[asyncio.Task[None]]()

    def start(line: bytes) -> None:
        running.add(task := loop.create_task(answer(msgspec.json.decode(line, type=Asked))))
        task.add_done_callback(running.discard)

    def hand_over() -> None:
        while True:
            loop.call_soon_threadsafe(start, lines.get())

    threading.Thread(target=hand_over, daemon=True).start()
    asyncio.set_event_loop(loop)
    loop.run_forever()


def _listen(link: socket.socket, lines: SimpleQueue[bytes]) -> None:
    """In a thread, so that the worker's death ends this process although the app is stuck."""
    try:
        for line in link.makefile("rb"):
            lines.put(line)
    finally:
        os.killpg(0, signal.SIGKILL)


def _load(reference: str) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    path, is_file = Path(file).resolve(), file.endswith(".py")
    if is_file and not path.is_file():
        raise InputError(f"There is no file {path}. Correct the path.")
    sys.argv, sys.path[:0] = [file], [str(path.parent), str(Path.cwd())]
    try:
        module = _import_file(path) if is_file else importlib.import_module(file)
    except (Exception, SystemExit) as error:
        advice = how_to_install(error) or "Mend it."
        raise InputError(f"{file} fails to load: {described(error)[0]}. {advice}") from None
    function: Any = reduce(lambda at, part: getattr(at, part, None), name.split("."), module)
    if not callable(function):
        raise InputError(f"{file} has no function `{name}`. Define it, or correct the name.")
    return function  # type: ignore[no-any-return]


def _import_file(path: Path) -> object:
    parts, root = [path.stem], path.parent
    while (root / "__init__.py").is_file():
        parts, root = [root.name, *parts], root.parent
    if len(parts) > 1:  # In a package, whose relative imports must work.
        sys.path.insert(0, str(root))
        return importlib.import_module(".".join(parts))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
