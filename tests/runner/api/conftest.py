import os
from unittest.mock import patch

import pytest


@pytest.fixture(autouse=True)
def user(evalq, simulator, monkeypatch):
    """This process, in the folder and with the settings of the command. `lab/m` says 4."""
    simulator.put("m", replies=["4"])
    evalq.write("providers.py", 'MODEL = "lab/m"\n')
    evalq.write("workers/__init__.py", "")
    monkeypatch.chdir(evalq.folder)
    with patch.dict(os.environ, evalq.env, clear=True):
        yield evalq
