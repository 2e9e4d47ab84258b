"""evalq's own logger, which shares no setting with a program that imports evalq.

Lines go to stderr: readable on a terminal, JSON anywhere else.
"""

import logging
import os
import sys
from functools import cache, partialmethod
from typing import TYPE_CHECKING

from evalq.providers.known_secrets import hidden

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_LEVELS = logging.getLevelNamesMapping()
_default_level = logging.WARNING


def configure_logs() -> None:
    """Shows the log from the level `info` up, unless EVALQ_LOG names another."""
    global _default_level
    _default_level = logging.INFO


def is_verbose() -> bool:
    return _least_level() <= logging.DEBUG


def _least_level() -> int:
    return _LEVELS.get(os.environ.get("EVALQ_LOG", "").upper(), _default_level)


@cache
def _formatter(for_people: bool) -> "FilteringBoundLogger":
    """A logger that returns each line as text, and does not print it."""
    import structlog  # It is slow to load, and most commands log nothing.
    from structlog.processors import JSONRenderer, TimeStamper, add_log_level, format_exc_info

    stamp = TimeStamper("%H:%M:%S", utc=False) if for_people else TimeStamper("iso")
    render = structlog.dev.ConsoleRenderer() if for_people else JSONRenderer()
    logger: FilteringBoundLogger = structlog.wrap_logger(
        structlog.ReturnLogger(),
        # Tracebacks are plain text, since rich ones show local variables, which may hold API keys.
        [add_log_level, stamp, format_exc_info, render],
        structlog.make_filtering_bound_logger(logging.DEBUG),
        dict,
    ).bind()
    return logger


class _Log:
    def _write(self, level: int, event: str, /, **fields: object) -> None:
        if level >= _least_level():
            # stderr is looked up at each line, because the progress display swaps it.
            line = _formatter(sys.stderr.isatty()).log(level, event, **fields)
            print(hidden(line), file=sys.stderr, flush=True)

    debug = partialmethod(_write, logging.DEBUG)
    info = partialmethod(_write, logging.INFO)
    warning = partialmethod(_write, logging.WARNING)
    exception = partialmethod(_write, logging.ERROR, exc_info=True)


log = _Log()
