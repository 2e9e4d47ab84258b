"""Opens the store that the settings name, and starts the private Redis if it is needed."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

from evalq.providers.errors import InputError
from evalq.runner.local.private_redis import PrivateRedis
from evalq.runner.settings import Settings
from evalq.workers.store.connection import Store, is_outage
from evalq.workers.store.errors import BadFileError, LostError, StorageAwayError

_CHECK_EVERY_S = 1
_LOG_LEVELS = ("debug", "info", "warning", "error")


class StoreLostError(Exception):
    """Redis or the files of replies became unreachable during a command, or have lost data."""


@asynccontextmanager
async def open_store(
    settings: Settings, *, reads_replies: bool = True, start_over: bool = False
) -> AsyncIterator[Store]:
    """Without `reads_replies`, as for watching or cancelling, the replies' place may be away.

    `start_over` is for the commands that repair a store, which also open one whose files are gone.
    """
    if (level := settings.env.get("EVALQ_LOG", "info")).lower() not in _LOG_LEVELS:
        raise InputError(f"EVALQ_LOG is {level!r}. Use one of: {', '.join(_LOG_LEVELS)}.")
    url, in_home = settings.shared_redis_url, None
    if not url:
        private = PrivateRedis(settings.home)
        await asyncio.to_thread(private.start)
        url, in_home = private.url, private.replies.as_uri()
    async with Store(url, replies_url=settings.replies_url, default_replies_url=in_home) as store:
        try:
            if settings.shared_redis_url:
                await store.check_server()
            await store.check_format()
            await store.files.check(reach=reads_replies, start_over=start_over)
        except RedisError as error:
            fix = "Check the password in" if isinstance(error, AuthenticationError) else "Check"
            raise InputError(
                f"Cannot use Redis at {store.address}: {str(error).rstrip('.')}. "
                f"{fix} EVALQ_REDIS_URL, or unset it to use a private Redis."
            ) from None
        try:
            with _first_error():
                yield store
        except (LostError, BadFileError, StorageAwayError) as error:
            raise StoreLostError(str(error)) from None
        except NoPermissionError as error:
            raise InputError(
                f"Redis at {store.address} refuses evalq: {str(error).rstrip('.')}. Give its user "
                "the ACL `~evalq:* +@all -@dangerous`."
            ) from None
        except RedisError as error:
            if not is_outage(error):
                raise
            raise StoreLostError(
                f"Redis at {store.address} is unreachable or full: {str(error).rstrip('.')}. What "
                "it has stored is safe. Fix that (`evalq cache prune` frees memory), then run "
                "`evalq resume` or repeat the command."
            ) from None


@contextmanager
def _first_error() -> Iterator[None]:
    """Unwraps a task group's first error, because callers handle errors by their type."""
    try:
        yield
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


async def keep_private_redis_up(settings: Settings) -> None:
    """Restarts the private Redis if it dies while a worker runs. A shared one is left alone."""
    private = PrivateRedis(settings.home)
    while not settings.shared_redis_url:
        await asyncio.sleep(_CHECK_EVERY_S)
        if not private.listens():
            with suppress(InputError, OSError):  # A full disk may have room at the next try.
                await asyncio.to_thread(private.start)
