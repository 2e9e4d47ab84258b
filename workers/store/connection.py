"""The connection to Redis, its scripts, and the checks made before anything is stored."""

from collections.abc import Callable, Mapping
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
from redis import exceptions
from redis.asyncio import Redis

from evalq.providers.errors import InputError
from evalq.workers.store.files import Files
from evalq.workers.store.pool import SENTINEL_FORM, open_pool
from evalq.workers.store.recent import Recent

FORMAT_VERSION = 3

# These files go before each script's own, in this order. Together they may have 200 Lua locals.
LIBRARY = (
    *("common", "unmoved", "fields", "jobs", "limit", "pace", "tokens", "slots", "limiter"),
    *("line", "leases", "cuts", "health", "tickets", "batches"),
)
# Files that only some scripts need. They share those scripts' own 200 locals.
ALSO_NEEDS = {"admit": ("budget",), "batch_gather": ("budget",)}
# When Redis is full no new work starts, but replies that were paid for still land, and
# runs can be read and deleted.
_REFUSED_WHEN_FULL = {"keep", "put", "ask", "reopen", "admit", "batch_gather", "batch_intend"}
_RECENT_TASK_BYTES = 4 * 2**20
_COMMAND_WHEN_FULL = "#!lua flags=allow-oom\nreturn redis.call(unpack(ARGV))"


def key(*parts: str) -> str:
    return ":".join(("evalq", *parts))


def without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def is_outage(error: BaseException) -> bool:
    """Whether Redis is away, still loading, in a failover, or out of memory or disk."""
    passing = (
        exceptions.ConnectionError,
        exceptions.TimeoutError,
        exceptions.OutOfMemoryError,
        exceptions.ReadOnlyError,
        exceptions.MasterDownError,
    )
    refused_write = isinstance(error, exceptions.ResponseError) and str(error).startswith(
        ("MISCONF", "BUSY", "NOREPLICAS", "UNBLOCKED")
    )
    return isinstance(error, passing) or refused_write


class Store:
    """One Redis, and its files. `clock_ms` replaces Redis's own clock in the scripts, for tests."""

    def __init__(
        self,
        url: str,
        clock_ms: Callable[[], int] | None = None,
        *,
        replies_url: str | None = None,
        default_replies_url: str | None = None,
    ) -> None:
        # redis-py types each result as either sync or async, so it is left untyped.
        self.redis: Any = Redis.from_pool(open_pool(url))
        self.address = without_secrets(url)
        self.files = Files(self.redis, replies_url, default_replies_url)
        # The tasks that this process has just fetched, or has queued and will want again.
        self.recent_tasks: Recent[Any] = Recent(_RECENT_TASK_BYTES)
        self._clock_ms = clock_ms

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.redis.aclose()

    async def script(
        self, name: str, values: Mapping[str, bytes] = {}, /, **request: object
    ) -> Any:
        """Runs a Lua script. The request goes as JSON, and binary `values` as further arguments."""
        if self._clock_ms:
            request["now_ms"] = self._clock_ms()
        given = {field: value for field, value in request.items() if value is not None}
        pairs = [each for pair in values.items() for each in pair]
        arguments: list[Any] = [msgspec.json.encode(given), *pairs]
        try:
            return await self.redis.evalsha(_hash(name), 0, *arguments)
        except exceptions.NoScriptError:
            return await self.redis.eval(_source(name), 0, *arguments)

    async def now_ms(self) -> int:
        if self._clock_ms:
            return self._clock_ms()
        seconds, microseconds = await self.redis.time()
        return int(seconds * 1000 + microseconds // 1000)

    async def check_server(self) -> None:
        """Refuses a kind of server that evalq's scripts cannot run on."""
        try:
            told = await self.redis.execute_command("HELLO", 2)  # No ACL can forbid it.
        except exceptions.ResponseError:  # A proxy may not pass it on.
            return
        facts = dict(zip(told[::2], told[1::2], strict=True))
        mode, version = facts.get(b"mode"), facts.get(b"version", b"7").decode()
        if mode == b"sentinel":
            raise InputError(
                f"{self.address} is a Sentinel. Write EVALQ_REDIS_URL as {SENTINEL_FORM}."
            )
        if mode == b"cluster" or int(version.partition(".")[0]) < 7:
            raise InputError(
                f"Redis at {self.address} is "
                f"{'a cluster' if mode == b'cluster' else f'version {version}'}, which evalq "
                "cannot use. It needs Redis or Valkey 7 or later with one primary, such as "
                "ElastiCache with cluster mode disabled (not Serverless), Memorystore for Redis, "
                "Azure Managed Redis with the non-clustered policy, or your own with Sentinel."
            )

    async def info(self, *sections: str) -> dict[str, Any]:
        """Empty where INFO is forbidden, as it is by the usual ACL `+@all -@dangerous`."""
        try:
            return dict(await self.redis.info(*sections))
        except exceptions.ResponseError:
            return {}

    async def check_format(self) -> None:
        """Refuses a store of a newer format, and raises an older one to today's."""
        stored = int(await self.redis.get(key("format")) or 0)
        if stored > FORMAT_VERSION:
            raise InputError(
                f"The data in {self.address} has format {stored}, and this evalq knows only "
                f"format {FORMAT_VERSION}. Nothing was changed. Upgrade evalq."
            )
        is_older = 0 < stored < FORMAT_VERSION
        if is_older and not await self.script("raise_format", format=FORMAT_VERSION):
            raise InputError(
                f"A worker of evalq 0.1 is using {self.address}, so its data cannot be upgraded. "
                "Nothing was changed. Stop that worker, and try again after ten seconds."
            )

    async def raise_format(self) -> None:
        """Call this before writing. It gives a new store its format, and a place for its files."""
        place = {}
        if offer := await self.files.prepare():
            place = offer._asdict() | {"is_default": int(offer.is_default)}
        await self.script("raise_format", format=FORMAT_VERSION, **place)
        if offer and offer != await self.files.recorded():  # Another process chose a place first.
            await self.files.withdraw(offer)
        await self.files.check(reach=False)

    async def is_full(self) -> bool:
        try:
            await self.redis.eval("#!lua\nreturn", 0)
        except exceptions.OutOfMemoryError:
            return True
        return False

    async def write_although_full(self, *command: str | bytes | int) -> None:
        """For the small writes that reading a run needs, so that a full Redis can be backed up."""
        await self.redis.eval(_COMMAND_WHEN_FULL, 0, *command)

    async def warnings(self) -> list[str]:
        """Names each setting of this Redis that could lose replies that were paid for."""
        info, found = await self.info(), []
        if info and not (info.get("aof_enabled") or info.get("connected_slaves")):
            found.append(
                "Redis would lose replies in a restart. Set `appendonly yes`. If a managed Redis "
                "has no such setting, give it a replica with automatic failover."
            )
        if info.get("maxmemory_policy", "noeviction") != "noeviction":
            found.append("Redis may evict replies and jobs. Set `maxmemory-policy noeviction`.")
        return found


@cache
def _source(name: str) -> str:
    folder = files("evalq.workers.store") / "lua"
    header = "#!lua" if name in _REFUSED_WHEN_FULL else "#!lua flags=allow-oom"
    library = [(folder / f"{part}.lua").read_text() for part in LIBRARY]
    parts = (*ALSO_NEEDS.get(name, ()), name)
    own = "".join((folder / f"{part}.lua").read_text() for part in parts)
    # Lua allows a function 200 locals, and the library takes most of them.
    return "\n".join([header, *library, f"return (function() {own}end)()"])


@cache
def _hash(name: str) -> str:
    return sha1(_source(name).encode(), usedforsecurity=False).hexdigest()
