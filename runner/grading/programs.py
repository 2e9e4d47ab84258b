"""The `code` grader: finds the program in a reply, and runs it and its tests in the sandbox."""

import ast
import os
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from evalq.providers.errors import InputError
from evalq.runner.grading.python import UngradedError
from evalq.runner.grading.spec import Rule
from evalq.runner.sandbox.bubblewrap import SandboxError, find_sandbox
from evalq.runner.settings import Settings

_FENCE = re.compile(r"( *)(?:.{0,200}(?:: *|(?=```py)))?(`{3,}|~{3,}) *([\w+-]*)[^`]*")
_LONGEST_BLOCK = 500  # In lines. Looking further back would make the time quadratic.
_PYTHON_TAGS = ("", "py", "py3", "python", "python3")
_DEFINITION = re.compile(r"^(?:async def|def|class) +(\w+)", re.MULTILINE)
_IMPORT = re.compile(r"(?:import|from) .*|#.*|\s*")
_PROSE = re.compile(r"^(?:</?\w+>|\[/?[A-Z]+\]|[A-Z][a-z']*[!,]? [A-Za-z].*[.:!]) *$", re.MULTILINE)
_NAME = re.compile(r"\w+")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Trial(NamedTuple):
    program: str
    tests: str
    before: str
    timeout_s: float
    memory_mb: int


def trial_of(rule: Rule, reply: str, tests: str) -> Trial:
    program = find_program(reply, f"{tests}\n{' '.join(_DEFINITION.findall(rule.before)[-1:])}")
    return Trial(program, tests, rule.before, rule.timeout_s, rule.memory_mb)


def find_program(reply: str, tests: str) -> str:
    """The last block of code that defines what the tests use, after any blocks that it needs."""
    blocks = list(_blocks(reply.replace("\r\n", "\n")))
    if len(blocks) < 2:
        return blocks[0] if blocks else reply
    defined = [set(_DEFINITION.findall(block)) for block in blocks]
    tested = set(_NAME.findall(tests)) - set(_DEFINITION.findall(tests))
    ranks = [(bool(names & tested), bool(names)) for names in defined]
    if not any(defined):
        return blocks[0]
    main = max(range(len(blocks)), key=lambda index: (ranks[index], index))
    lacking = set(_NAME.findall(blocks[main])) - defined[main]
    needed = [
        block
        for block, names in zip(blocks, defined, strict=True)
        if (names & lacking and not names & defined[main])
        or all(map(_IMPORT.fullmatch, block.split("\n")))
    ]
    return "\n".join([*needed, blocks[main]])


def _blocks(reply: str) -> Iterator[str]:
    """The fenced blocks that may be Python. The last need not be closed."""
    opening, seen = None, False
    lines: list[str] = []
    for line in reply.split("\n"):
        if opening and _closes(opening, line, lines):
            if opening[3].lower() in _PYTHON_TAGS:
                yield "\n".join([*lines, line.rstrip().rstrip(opening[2][0])]).rstrip()
            opening, seen = None, True
        elif opening:
            lines.append(line.removeprefix(opening[1]))
        elif opening := _FENCE.fullmatch(line):
            lines = []
    if opening and opening[3].lower() in _PYTHON_TAGS:
        # A lone bare fence after code closes a block that the prompt opened.
        head = reply.partition(opening[2])[0]
        closes = not seen and not opening[3] and (head[:1].isspace() or _DEFINITION.search(head))
        yield head if closes and head.strip() else "\n".join(lines)


def _closes(opening: re.Match[str], line: str, lines: list[str]) -> bool:
    """A fence in a docstring does not."""
    if not line.rstrip().endswith(opening[2]) or line.count(opening[2]) > 1:
        return False
    above = "".join(lines[-_LONGEST_BLOCK:]) if line.startswith(f"{opening[1]} ") else ""
    return not (above.count('"""') % 2 or above.count("'''") % 2)


def check_tests(tests: str) -> str:
    """Raises ValueError for tests that every program would fail, or pass."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(tests).body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"the tests are not Python ({error})") from None
    run = [node for each in body if not isinstance(each, _DEFINITIONS) for node in ast.walk(each)]
    if not any(isinstance(node, ast.Call | ast.Assert | ast.Raise) for node in run):
        raise ValueError("the tests call and assert nothing, so any program would pass; call them")
    return tests


class Trials:
    def __init__(self) -> None:
        self._started: dict[Trial, Future[str]] = {}

    @contextmanager
    def ahead(self, trials: Iterable[Trial]) -> Iterator[list[Future[str]]]:
        """Runs them on every core, each distinct one once, for `failure` to collect."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        pool = ThreadPoolExecutor(cores)
        try:
            self._started = {trial: pool.submit(_run, trial) for trial in dict.fromkeys(trials)}
            yield list(self._started.values())
        finally:
            self._started = {}
            pool.shutdown(wait=False, cancel_futures=True)

    def failure(self, trial: Trial) -> str:
        """Why the program did not pass, or nothing."""
        return self._started[trial].result() if trial in self._started else _run(trial)


def _run(trial: Trial) -> str:
    program, before = trial.program, f"{trial.before.rstrip()}\n"
    # A reply may be a whole program, or the body that continues `before`, however it is indented.
    bodies = (program, f"    {program}", textwrap.indent(program, "    "))
    forms = [[before, program], *([before + body] for body in bodies), [program]]
    if not trial.before:
        forms = [[program], [textwrap.dedent(program)]]
    forms.append([before, _PROSE.sub("", program)])  # With no fence, but words around it.
    try:
        sandbox = find_sandbox(Settings.load().home)
        return sandbox.run(forms, trial.tests, trial.timeout_s, trial.memory_mb)
    except InputError as error:
        raise UngradedError(str(error)) from None
    except SandboxError as error:
        raise UngradedError(f"the sandbox failed: {error}") from None
