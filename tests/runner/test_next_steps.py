"""A command that cannot give what was asked for names the one that can."""

import pytest


def test_a_run_with_no_api_key_on_a_shared_redis_points_to_enqueue(evalq, simulator):
    evalq.write(
        "evalq.toml",
        f'[providers.team]\nprotocol = "openai-chat"\nbase_url = "{simulator.url}/v1"\n'
        'api_key_env = "TEAM_KEY"\n',
    )
    arguments = ("run", evalq.questions(2), "--models=team/m")

    assert "`evalq enqueue`" in " ".join(evalq.error(*arguments).split())
    assert "enqueue" not in evalq.error(*arguments, EVALQ_REDIS_URL="")


@pytest.mark.slow
def test_the_report_of_an_unfinished_run_points_to_its_status(evalq):
    evalq("enqueue", evalq.questions(2), "--models=sim/alder-nano", "--name=early")

    assert "`evalq status early`" in evalq.json("report")["summary"]["Caution"]
