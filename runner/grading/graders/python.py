"""`python`: a function of the user's own grades the answer."""

from collections.abc import Callable
from pathlib import Path

from evalq.runner.grading.grader import Answer, Grader, Mark, Seconds
from evalq.runner.grading.python import PythonGrader, trust
from evalq.runner.user_code import split_reference


class PythonFunction(Grader, frozen=True, kw_only=True):
    file: str = "grader.py"
    timeout_s: Seconds = 10.0

    looks_at = ("text", "calls", "extra", "latency", "cost")
    expected_is = "optional"
    same_for_all_items = ("file",)
    is_slow = takes_letters = True
    overrun_advice = "mend it, or raise its `timeout_s`"

    def prepare(self, find: Callable[[str], Path], home: Path) -> dict[str, str]:
        file, function = split_reference(self.file, "grade")
        return {file: trust(find(file), function, home, self.timeout_s)}

    def mark(self, answer: Answer) -> Mark:
        if (key := (self.file, self.timeout_s)) not in answer.kept:
            file, function = split_reference(self.file, "grade")
            answer.kept[key] = PythonGrader(answer.digests.get(file, ""), function, self.timeout_s)
        grader: PythonGrader = answer.kept[key]
        return grader(answer.given, answer.columns, answer.around.row)

    def is_repeatable(self, score: float) -> bool:
        """The function may read anything, such as another file."""
        return False
