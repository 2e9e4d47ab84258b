"""What `evalq exec` and `evalq report` say about a command that leaves no scores."""

import sys


def test_a_failed_command_is_not_shown_as_a_success_and_its_run_takes_no_gate(evalq):
    failed = evalq("exec", "--", sys.executable, "-c", "raise SystemExit(7)", status=7)

    assert "The command exited with status 7." in failed.stderr
    assert "`evalq import`" in evalq.error("report", "--fail-under", "0.5")
