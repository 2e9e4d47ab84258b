"""Paths as a user types them."""

import os
from pathlib import Path


def typed_path(text: str | Path) -> Path:
    """Expand a leading `~`. `Path.expanduser` would raise for a file such as `~items.csv`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111
