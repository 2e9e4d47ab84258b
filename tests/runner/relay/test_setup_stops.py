"""A harness is stopped, and sees no error, when a model that it names is not set up."""

import pytest

from tests.runner.relay.test_exec import asking


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('api_key_env = "UNSET_KEY"\nprice = { input = 1, output = 4 }', "Set UNSET_KEY"),
        ("", "price is unknown"),
    ],
)
def test_a_model_with_no_api_key_or_price_stops_the_command(
    private_evalq, simulator, settings, words
):
    provider = f'[providers.lab]\nprotocol = "openai-chat"\nbase_url = "{simulator.url}/v1"\n'
    private_evalq.write("evalq.toml", provider + settings)

    stopped = private_evalq("exec", "--budget", "1", *asking(2), status=3)

    assert words in stopped.stderr and "HTTP Error" not in stopped.stderr
    assert private_evalq.json("status")["state"] == "paused"
    assert not simulator.total("billed_calls")
    assert "made no call through evalq" in private_evalq("report").stderr
