"""`shell`: one of the scripts in `[agent.shell]` passed. It ran when the episode ended."""

from typing import Any

from evalq.runner.grading.grader import Answer, Grader, Mark, UngradedError

CHECKS = "checks"  # The name in a reply's `extra` that holds each script's result.


class ShellCheck(Grader, frozen=True, kw_only=True):
    script: str = ""  # Its name in `checks`.

    looks_at = ("extra",)
    expected_is = "optional"

    def mark(self, answer: Answer) -> Mark:
        results = answer.reply.extra.get(CHECKS)
        if not (isinstance(results, dict) and isinstance(result := results.get(self.script), dict)):
            raise UngradedError(
                f"`{self.script}` is none of the `checks` that ran in [agent.shell]"
            )
        passed = result.get("passed") is True
        return Mark(float(passed), passed, str(result.get("output", "")).strip())

    def reference(self, expected: Any) -> None:
        return None

    def guess(self, expected: Any) -> None:
        return None
