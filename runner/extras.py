"""Libraries that the plain install leaves out."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from evalq.providers.errors import InputError


def require(module: str, extra: str, use: str) -> None:
    if find_spec(module.partition(".")[0]) is None:
        raise InputError(f"{use} needs {module}. Install it: pip install 'evalq[{extra}]'")


def need(module: str, extra: str, use: str) -> Any:
    require(module, extra, use)
    return import_module(module)
