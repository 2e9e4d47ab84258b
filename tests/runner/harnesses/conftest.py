import os
from unittest.mock import patch

import pytest


@pytest.fixture(autouse=True)
def user(evalq, monkeypatch):
    """This process, in the folder and with the settings of the command."""
    monkeypatch.chdir(evalq.folder)
    with patch.dict(os.environ, evalq.env, clear=True):
        yield evalq
