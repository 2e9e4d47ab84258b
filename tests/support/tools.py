"""Programs and data that some tests need and a contributor may not have."""

import os
import shutil
from pathlib import Path

import pytest

_SHARED = Path(__file__).parents[3] / "shared"


def need(program: str) -> str:
    """Its path. Without it the test skips, or fails where every test must run."""
    __tracebackhide__ = True
    if path := shutil.which(program):
        return path
    reason = f"{program} is not on PATH; deploy/install-tools.sh installs it"
    if os.environ.get("EVALQ_TEST_ALL_TOOLS") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def shared(name: str) -> Path:
    """Outside data, which is kept beside the checkout. Without it the test skips."""
    __tracebackhide__ = True  # So that the list of skips names the test's own line.
    if not (_SHARED / name).exists():
        pytest.skip(f"../shared/{name} is not beside the checkout")
    return _SHARED / name
