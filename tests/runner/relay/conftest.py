from functools import partial

import pytest

from tests.support.relay import Recorder, open_relay

PROVIDERS = {"lab": "openai-chat", "resp": "openai-responses", "ant": "anthropic", "gem": "gemini"}
KEY = "sk-lab-0123456789abcdef"


def _configure(evalq, url, more=""):
    tables = (
        f'[providers.{name}]\nprotocol = "{protocol}"\nbase_url = "{url}/v1"\n'
        f'api_key_env = "LAB_KEY"\nprice = {{ input = 1, output = 4 }}\n'
        for name, protocol in PROVIDERS.items()
    )
    evalq.write("evalq.toml", "".join(tables) + more)
    evalq.env["LAB_KEY"] = KEY


@pytest.fixture
def configure(evalq, simulator):
    """Gives each protocol a provider, at the simulator unless `url` says otherwise."""
    _configure(evalq, simulator.url)
    return lambda more="", url=simulator.url: _configure(evalq, url, more)


@pytest.fixture
def relay(evalq, configure):
    """Opens a relay with these options."""
    return partial(open_relay, evalq.env | {"EVALQ_CONFIG": str(evalq.folder / "evalq.toml")})


@pytest.fixture
async def provider(configure):
    """Takes the simulator's place, and records each request."""
    async with Recorder() as recorder:
        configure(url=recorder.url)
        yield recorder
