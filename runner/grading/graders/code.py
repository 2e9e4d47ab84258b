"""`code`: the reply's program passes the expected tests."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from evalq.providers.messages import Guess
from evalq.runner.grading.grader import Answer, Cell, Grader, Mark, Seconds, UngradedError
from evalq.runner.grading.readers.code_blocks import defined_names, find_program
from evalq.runner.sandbox.bubblewrap import SandboxError, find_sandbox
from evalq.runner.sandbox.instrument import can_fail, outline
from evalq.runner.settings import Settings
from evalq.workers.values import as_text

_NO_PROGRAM = "raise NotImplementedError"


class Code(Grader, frozen=True, kw_only=True):
    before: str = ""  # Code that runs before the reply's program, which may continue it.
    example: str | None = None  # A program that passes, for simulated models to say.
    timeout_s: Seconds = 10.0
    memory_mb: Annotated[int, Meta(ge=64, le=2**20)] = 1024

    expected_may_be_literal = is_slow = runs_in_threads = True
    keeps_spacing = ("before", "example")

    def prepare(self, find: Callable[[str], Path], home: Path) -> dict[str, str]:
        find_sandbox(home)
        return {}

    def read_expected(self, cell: Cell) -> str:
        """Read the tests, and refuse any that every program would fail or pass."""
        tests = "\n".join(map(as_text, self.alternatives(self.listed(cell.value))))
        try:
            if can_fail(tests):
                return tests
        except SyntaxError as error:
            raise ValueError(f"the tests are not Python ({error})") from None
        raise ValueError(
            "the tests check nothing, so any program would pass; "
            "add an assert or a `test_` function, or call the function that holds the asserts"
        )

    def mark(self, answer: Answer) -> Mark:
        tests = answer.expected
        tested = outline(tests, self.before).free.union(defined_names(self.before)[-1:])
        if not (program := find_program(as_text(answer.given), tested)).strip():
            return Mark(0.0)
        try:
            sandbox = find_sandbox(Settings.load().home)
            failure = sandbox.run(program, tests, self.before, self.timeout_s, self.memory_mb)
        except SandboxError as error:
            raise UngradedError(f"the sandbox failed: {error}") from None
        return Mark(float(not failure), program, failure)

    def is_repeatable(self, score: float) -> bool:
        """A program that failed may pass next time, if it lacked a package or only time."""
        return score == 1

    def reference(self, expected: Any) -> None:
        return None

    def guess(self, expected: Any) -> Guess:
        """A simulated model cannot write a program, so it is right only with the `example`."""
        return Guess(self.example or _NO_PROGRAM, (_NO_PROGRAM,))
