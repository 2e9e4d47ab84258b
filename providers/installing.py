"""What to tell a user whose own code imports a package that evalq's Python lacks."""

import sys


def how_to_install(error: BaseException) -> str:
    """Empty for any other error."""
    if not isinstance(error, ModuleNotFoundError):
        return ""
    return (
        f"It runs in evalq's Python, {sys.executable}. Install evalq beside your packages, or add "
        "one with `uv tool install evalq --with PACKAGE` or `pipx inject evalq PACKAGE`."
    )
