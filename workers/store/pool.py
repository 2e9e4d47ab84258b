"""Connections to the Redis that a URL names. They follow its primary through a failover."""

import asyncio
import re
from typing import Any
from urllib.parse import unquote, urlsplit

import hiredis
from redis import exceptions
from redis.asyncio import BlockingConnectionPool
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError, Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff

from evalq.providers.errors import InputError

SENTINEL_FORM = "redis+sentinel://:PASSWORD@HOST:26379,HOST:26379/PRIMARY_NAME"

_SENTINEL_SCHEME = re.compile(r"(rediss?[+-])?sentinel")
_MANY_ARGUMENTS = 8
# After one of these, the server at the other end may no longer be the primary.
_STALE = (exceptions.ReadOnlyError, exceptions.MasterDownError, exceptions.TimeoutError)
# redis-py must not retry, because only the caller knows whether a command may run twice.
_COMMON: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2}
_POOL = _COMMON | {
    "max_connections": 8,
    "timeout": None,
    "socket_timeout": 20,
    "socket_connect_timeout": 5,
}


def open_pool(url: str) -> BlockingConnectionPool:
    try:
        if _SENTINEL_SCHEME.fullmatch(urlsplit(url).scheme):
            pool: Any = _SentinelPool(url)
        else:
            pool = BlockingConnectionPool.from_url(url, **_POOL)
    except ValueError as error:
        raise InputError(
            "EVALQ_REDIS_URL is not a Redis URL. Write it as redis://:PASSWORD@HOST:PORT "
            f"(rediss:// for TLS) or {SENTINEL_FORM}, or unset it to use a private Redis."
        ) from error

    class Connection(pool.connection_class):  # type: ignore[misc]
        def pack_command(self, *args: Any) -> Any:
            # redis-py looks at each argument in Python, which is slow for a page of Redis keys.
            if len(args) > _MANY_ARGUMENTS:
                return [hiredis.pack_command(args)]
            return super().pack_command(*args)

        async def send_packed_command(self, *args: Any, **options: Any) -> None:
            # redis-py sends inside `asyncio.wait_for`. On Python 3.11 that drops a cancellation
            # which comes just as the sending ends, and the cancelled task would run on.
            task = asyncio.current_task()
            assert task
            cancellations = task.cancelling()
            await super().send_packed_command(*args, **options)
            if task.cancelling() > cancellations:
                await self.disconnect(nowait=True)  # No later command may read this one's reply.
                raise asyncio.CancelledError

        async def read_response(self, *args: Any, **options: Any) -> Any:
            try:
                return await super().read_response(*args, **options)
            except _STALE:
                # A demoted primary keeps its connections open. New ones look its address up again.
                await pool.update_active_connections_for_reconnect()
                await pool.disconnect(inuse_connections=False)
                raise

    pool.connection_class = Connection
    return pool  # type: ignore[no-any-return]


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """redis-py finds the primary through Sentinel, but has no URL for that."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        login, _, hosts = parts.netloc.rpartition("@")
        addresses = [urlsplit(f"//{each}") for each in hosts.split(",")]
        name, _, database = parts.path.strip("/").partition("/")
        if parts.fragment:  # Lettuce's form ends in /DATABASE#PRIMARY_NAME.
            name, database = parts.fragment, name
        options: dict[str, Any] = dict(parse_url(f"redis://{login}@/{database}?{parts.query}"))
        options["ssl"] = parts.scheme.startswith("rediss")
        tls = {option: value for option, value in options.items() if option.startswith("ssl")}

        def sentinels(username: str | None, password: str | None) -> Any:
            own = _COMMON | tls | {"socket_timeout": 2, "socket_connect_timeout": 2}
            own |= {"username": username, "password": password}
            return Sentinel([(it.hostname or "", it.port or 26379) for it in addresses], 0, own)

        own_login = options.pop("sentinel_username", None), options.pop("sentinel_password", None)
        manager = sentinels(*own_login)
        if "password" in options and not any(own_login):  # They often share Redis's password.
            manager.sentinels += sentinels(options.get("username"), options["password"]).sentinels
        super().__init__(unquote(name) or "mymaster", manager, **_POOL | options)  # type: ignore[no-untyped-call]

    async def get_master_address(self) -> Any:
        try:
            return await super().get_master_address()  # type: ignore[no-untyped-call]
        except MasterNotFoundError:  # Its own message lists every option of every connection.
            raise MasterNotFoundError(
                f"no Sentinel can be reached that knows a working primary named {self.service_name}"
            ) from None

    async def aclose(self) -> None:
        await super().aclose()
        await self.sentinel_manager.aclose()
