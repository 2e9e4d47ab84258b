import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.agents import SHOP, ToolProvider, refunding


@pytest.fixture
def lab():
    provider = ToolProvider()
    provider.models["m"] = refunding
    yield provider
    provider.close()


@pytest.fixture(autouse=True)
def user(evalq, lab, monkeypatch):
    """This process, with the command's folder and settings, and with `shop.py`."""
    evalq.settings = lambda more="": evalq.configure(lab, "stream = false", more=more)
    evalq.settings()
    evalq.write("shop.py", SHOP)
    log = evalq.folder / "made.log"
    evalq.made = lambda: log.read_text().split() if log.exists() else []
    evalq.env["PATH"] = f"{Path(sys.executable).parent}:{evalq.env['PATH']}"
    monkeypatch.chdir(evalq.folder)
    with patch.dict(os.environ, evalq.env, clear=True):
        yield evalq
