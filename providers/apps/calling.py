"""Calls an app, whether it is a URL, a Python function or a command."""

import re
from functools import partial
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec.structs import replace

from evalq.providers.apps.command import run_command
from evalq.providers.apps.entry import AppEntry, OwnApp
from evalq.providers.apps.hosts import Hosts
from evalq.providers.apps.inputs import plain_body, values_of
from evalq.providers.apps.invoking import MAX_RESPONSE_BYTES, TOO_LARGE, AppResponse
from evalq.providers.apps.responses import as_stored
from evalq.providers.apps.streams import events_in, lines_in
from evalq.providers.apps.templates import filled_body, filled_header, filled_url
from evalq.providers.errors import Failure
from evalq.providers.http import Http, Response
from evalq.providers.messages import Prompt, Reply
from evalq.providers.model import Access, Gauges, Model
from evalq.providers.protocols.limits import gauges_in, retry_after_s
from evalq.providers.protocols.wire import Endpoint, Images, Json, key_header

_LONGEST_ERROR = 6000
# Hand-written servers often send server-sent events without saying so in Content-Type.
_LOOKS_LIKE_EVENTS = re.compile(r"(event: ?\S+\r?\n)?data:.*\r?\n\r?\n(data|event):")


class AppCaller:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._hosts: dict[tuple[str, str], Hosts] = {}
        self._heard_from: set[tuple[str, str | None, str]] = set()

    async def send(
        self, model: Model, access: Access, prompt: Prompt, images: Images
    ) -> tuple[Reply | Failure, Gauges | None]:
        assert model.app and isinstance(access.app, OwnApp)
        own, gauges = access.app, None
        values = partial(values_of, model.app.takes, model, prompt, images, own.relay)
        if own.entry.python:
            outcome = await self._hosts_of(model, own).call(values, access.timeout_s)
        else:
            try:
                endpoint, body = _request(own.entry, values())
            except Exception as error:  # A template's expressions can raise anything.
                message = f"its settings cannot be filled in for this item: {error}"
                return Failure("invalid", "bad_request", message), None
            if own.entry.url:
                outcome, gauges = await self._over_http(model, access, own.entry, endpoint, body)
            else:
                outcome = await run_command(own, body, access.timeout_s)
        which = model.name, model.version, model.app.scope
        is_first = which not in self._heard_from
        if not isinstance(outcome, Failure) or outcome.kind == "invalid":
            self._heard_from.add(which)
        if isinstance(outcome, Failure):
            return outcome, gauges
        cost = own.entry.cost_usd
        return as_stored(model, outcome.body, outcome.took_ms, cost, is_first=is_first), gauges

    def close(self) -> None:
        for hosts in self._hosts.values():
            hosts.close()

    def _hosts_of(self, model: Model, own: OwnApp) -> Hosts:
        """Each run loads the app anew, since its code may have changed since the last run."""
        assert model.app
        which = f"{model.name} {model.base_url}", f"{model.version} {model.app.scope}"
        if which not in self._hosts:
            for earlier, hosts in list(self._hosts.items()):
                if earlier[0] == which[0] and hosts.is_idle:
                    self._hosts.pop(earlier).close()
            self._hosts[which] = Hosts(own)
        return self._hosts[which]

    async def _over_http(
        self, model: Model, access: Access, entry: AppEntry, endpoint: Endpoint, body: bytes
    ) -> tuple[AppResponse | Failure, Gauges | None]:
        response = await self._http.request(
            entry.method,
            replace(access, url=_origin(entry.url or "")),
            Endpoint(endpoint.path, endpoint.headers | key_header(model, access)),
            None if entry.method == "GET" else body,
            MAX_RESPONSE_BYTES,
        )
        if isinstance(response, Failure):
            return TOO_LARGE if response.cause == "too_long" else response, None
        return _read(response), gauges_in(model, *response)


def _request(entry: AppEntry, values: Json) -> tuple[Endpoint, bytes]:
    url = entry.url or ""
    path = filled_url(url[len(_origin(url)) :], values)
    if {".", ".."}.intersection(map(unquote, path.partition("?")[0].split("/"))):
        raise ValueError("`.` and `..` cannot stand in a URL's path")
    headers = {name: filled_header(each, values) for name, each in entry.headers.items()}
    body = plain_body(values) if entry.body is None else filled_body(entry.body, values)
    return Endpoint(path, headers), msgspec.json.encode(body)


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def _read(response: Response) -> AppResponse | Failure:
    """Classes an error by its HTTP status alone, since an app may word it in any way."""
    status, text = response.status, response.body.decode("utf-8-sig", errors="replace")
    if status < 300:
        media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if media_type == "text/event-stream" or _LOOKS_LIKE_EVENTS.match(text):
            return AppResponse(events_in(text))
        return AppResponse(lines_in(text) if media_type.endswith(("ndjson", "jsonl")) else text)
    said = "a redirect, which is not followed; correct `url`" if status < 400 else text
    message = f"HTTP {status}: {said[:_LONGEST_ERROR] or 'no message'}"
    wait_s = retry_after_s(response.headers, "")
    if status == 429:
        return Failure("rate_limited", "rate_limit", message, wait_s)
    if status == 401:
        return Failure("blocked", "bad_key", message)
    if status == 408 or status >= 500:
        trace = text[-_LONGEST_ERROR:].strip() if "\n" in text.strip() else ""
        return Failure("transient", "server_error", message, wait_s, trace=trace)
    return Failure("invalid", "bad_request", message)
