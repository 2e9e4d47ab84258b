"""`evalq … | head -1`."""

import os

import pytest


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.slow
def test_a_reader_that_leaves_changes_neither_the_work_nor_the_exit_status(
    evalq, simulator, closed_pipe
):
    simulator.put("m", replies=["no"])
    gate = ("--fail-under", 0.5)
    statuses = {
        ("run", evalq.questions(3), "--models", "lab/m", *gate): 4,
        ("report", "--json", *gate): 4,
        ("report", "--markdown", *gate): 4,
        ("export",): 0,
        ("export", "--format", "csv"): 0,
    }

    found = {each: evalq.start(*each, output=closed_pipe).wait() for each in statuses}

    assert found == statuses
    assert simulator.total("billed_calls") == 3
