"""The one place that does HTTP. A call ends in a reply or a failure, never in an exception."""

import asyncio
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from evalq.providers.errors import Failure
from evalq.providers.messages import Hint, Prompt, Reply, Usage
from evalq.providers.model import Access, Gauges, Model
from evalq.providers.protocols import ADAPTERS
from evalq.providers.protocols.failures import failure_of
from evalq.providers.protocols.limits import gauges_in_headers, gauges_in_refusal
from evalq.providers.protocols.wire import Endpoint, Images, Json, Unfinished
from evalq.providers.toml_files import merged

MAX_REPLY_BYTES = 16 * 2**20

_CONNECT_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=15)
_KEEP_ALIVE_S = 60
_MOST_CONTINUATIONS = 8
_LONGEST_MESSAGE = 300
# A shorter key is a placeholder such as "ollama", which a reply may hold by chance.
_SHORTEST_SECRET = 8
_HIDDEN = "[hidden]"
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
ODD_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError, OverflowError)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Client:
    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=60, socket_factory=_kept_alive),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_CONNECT_TIMEOUT,
            headers={"User-Agent": "evalq", "Content-Type": "application/json"},
        )
        self._route = lru_cache(maxsize=256)(_route)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(
        self, model: Model, access: Access, prompt: Prompt, images: Images, hint: Hint | None = None
    ) -> tuple[Reply | Failure, Gauges | None]:
        body = request_body(model, prompt, images, hint)
        deadline = asyncio.get_running_loop().time() + access.timeout_s
        outcome, gauges = await self._ask(model, access, body, deadline)
        for _ in range(_MOST_CONTINUATIONS):
            if not isinstance(outcome, Unfinished) or _reached_cap(model, outcome.reply):
                break
            rest, gauges = await self._ask(model, access, body | outcome.ask, deadline)
            outcome = _joined(outcome.reply, rest)
        if isinstance(outcome, Failure):
            return presentable(outcome, access), gauges
        return outcome.reply if isinstance(outcome, Unfinished) else outcome, gauges

    async def request(
        self,
        method: str,
        access: Access,
        endpoint: Endpoint,
        data: bytes | None,
        max_bytes: int,
        deadline: float | None = None,
    ) -> Response | Failure:
        """One exchange under one deadline. A redirect is not followed: it would carry the key."""
        url, proxy = self._route(access.url, endpoint.path)
        if isinstance(proxy, Failure):
            return proxy
        try:
            async with (
                asyncio.timeout_at(deadline) if deadline else asyncio.timeout(access.timeout_s),
                self._session.request(
                    method,
                    url,
                    data=data,
                    headers=endpoint.headers | access.headers,
                    proxy=proxy,
                    allow_redirects=False,
                ) as response,
            ):
                body = await _read_at_most(response, max_bytes)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return Failure("transient", "unreachable", str(error))
        except aiohttp.ClientHttpProxyError as error:
            return Failure("transient", "unreachable", f"the proxy answered HTTP {error.status}")
        except TimeoutError:
            message = f"no whole reply within {access.timeout_s:g} s (timeout_s)"
            return Failure("transient", "timeout", message, maybe_billed=True)
        except (aiohttp.ClientError, OSError) as error:
            message = f"the connection was cut ({type(error).__name__})"
            return Failure("transient", "cut_connection", message, maybe_billed=True)
        if body is None:
            message = f"the reply is over {max_bytes // 2**20} MB; lower max_output_tokens"
            return Failure("invalid", "too_long", message, maybe_billed=True)
        if access.api_key and len(access.api_key) >= _SHORTEST_SECRET:
            body = _without(access.api_key, body)
        return Response(response.status, response.headers, body)

    async def _ask(
        self, model: Model, access: Access, body: Json, deadline: float
    ) -> tuple[Reply | Unfinished | Failure, Gauges | None]:
        endpoint = ADAPTERS[model.protocol].endpoint(model, access)
        data = msgspec.json.encode(body)
        response = await self.request("POST", access, endpoint, data, MAX_REPLY_BYTES, deadline)
        if isinstance(response, Failure):
            return response, None
        gauges = gauges_in_headers(response.headers)
        if response.status == 429:
            gauges = gauges or gauges_in_refusal(response.body)
        return read_response(model, response), gauges


def request_body(model: Model, prompt: Prompt, images: Images, hint: Hint | None) -> Json:
    body = merged(ADAPTERS[model.protocol].encode(model, prompt, images), model.params.extra_body)
    if hint and model.simulated:
        body["evalq_hint"] = hint
    return body


def read_response(model: Model, response: Response) -> Reply | Unfinished | Failure:
    if response.status >= 300:
        return failure_of(model, *response)
    try:
        return ADAPTERS[model.protocol].decode(model, msgspec.json.decode(response.body))
    except (msgspec.DecodeError, *ODD_SHAPE):
        said = response.body[:2000].decode(errors="replace")
        message = f"the reply is not in the {model.protocol} protocol: {said or 'it is empty'}"
        return Failure("transient", "garbled", message, maybe_billed=True)


def presentable(failure: Failure, access: Access) -> Failure:
    """Secrets go first, since shortening could leave half of one."""
    message = failure.message
    for secret in (access.api_key, *access.headers.values()):
        if secret and len(secret) >= _SHORTEST_SECRET // 2:
            message = message.replace(secret, _HIDDEN)
    message = _SPACE_OR_CONTROL.sub(" ", message).strip()
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "…"
    if failure.cause == "bad_key":
        message += f" (from {access.api_key_env})" if access.api_key_env else " (no api_key_env)"
    return replace(failure, message=message)


def _without(secret: str, body: bytes) -> bytes:
    if b"\\/" in body or b"\\u00" in body:  # JSON can spell the secret with escapes.
        with suppress(ValueError, RecursionError):
            body = msgspec.json.encode(msgspec.json.decode(body))
    return body.replace(secret.encode(), _HIDDEN.encode())


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """A model may think for minutes, and routers drop a connection that is silent so long."""
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # macOS has the second.
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE_S)
    return opened


def _route(base_url: str, path: str) -> tuple[URL, URL | Failure | None]:
    """Proxy variables are read once. With `trust_env`, aiohttp would use a thread each call."""
    base, _, query = base_url.partition("?")
    url = URL(base + path).extend_query(query)
    proxies = getproxies_environment()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    on_this_machine = url.host in ("localhost", "127.0.0.1", "::1")
    if not proxy or on_this_machine or proxy_bypass_environment(f"{url.host}:{url.port}", proxies):
        return url, None
    with suppress(ValueError):
        address = URL(proxy if "://" in proxy else f"http://{proxy}")
        if address.host and address.scheme in ("http", "https"):
            return url, address
    variable = f"{url.scheme if url.scheme in proxies else 'all'}_proxy".upper()
    return url, Failure("blocked", "forbidden", f"{variable} must be an http:// or https:// URL")


async def _read_at_most(response: aiohttp.ClientResponse, max_bytes: int) -> bytes | None:
    if (response.content_length or 0) > max_bytes:
        return None
    chunks, size = [], 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > max_bytes:
            return None
    return b"".join(chunks)


def _reached_cap(model: Model, reply: Reply) -> bool:
    cap = model.params.max_output_tokens
    return bool(cap and reply.usage and reply.usage.output_tokens >= cap)


def _joined(start: Reply, rest: Reply | Unfinished | Failure) -> Reply | Unfinished | Failure:
    """Each leg of a continued reply is billed, also when a later one fails."""
    last = rest.reply if isinstance(rest, Unfinished) else rest
    counts = [msgspec.structs.astuple(leg.usage)[:5] for leg in (start, last) if leg.usage]
    usage = Usage(*map(sum, zip(*counts, strict=True))) if counts else None  # type: ignore[arg-type]
    if isinstance(last, Failure):
        return replace(last, usage=usage)
    whole = replace(last, text=start.text + last.text, usage=usage)
    return Unfinished(whole, rest.ask) if isinstance(rest, Unfinished) else whole
