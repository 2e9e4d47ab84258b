"""The two functions that run in the child process of an app that is a function in a file."""

from typing import Any

from evalq.providers.apps.invoking import AppResponse, Invoker
from evalq.providers.errors import Failure
from evalq.providers.loading import load_reference

_invoker: Invoker


def load_app(reference: str) -> tuple[str, ...]:
    """Loads `FILE.py:NAME` or `MODULE:NAME`, and returns the names of the inputs that it takes."""
    global _invoker
    _invoker = Invoker(load_reference(reference), reference)
    return tuple(_invoker.parameters)


async def call_app(values: dict[str, Any], timeout_s: float) -> AppResponse | Failure:
    return await _invoker(values, timeout_s)
