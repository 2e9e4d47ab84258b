import os

import pytest

from evalq.providers.client import Client

_VENDORS = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")


@pytest.fixture(autouse=True)
def _none_of_the_machines_settings(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(_VENDORS):
            monkeypatch.delenv(name)


@pytest.fixture
async def client():
    async with Client() as opened:
        yield opened
