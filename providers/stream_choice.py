"""Decides which calls are streamed."""

import re

from evalq.providers.errors import Failure
from evalq.providers.model import Access, Model
from evalq.providers.protocols.record import protocol_named
from evalq.providers.protocols.streams.events import Stream
from evalq.providers.protocols.wire import Endpoint, Json

_SILENT_FOR_S = 0.5
_AT_A_GATEWAY = re.compile(r"HTTP (408|499|50[234]|52[024])")
_NO_ROUTE = re.compile(r"HTTP (404|405|501)")


class StreamChoice:
    """Follows the `stream` setting. Without one, it learns from how each server behaves."""

    def __init__(self) -> None:
        self._cut: set[tuple[str, str]] = set()
        self._refused: set[tuple[str, str]] = set()
        self._refused_options: set[tuple[str, str]] = set()

    def open(self, model: Model, access: Access, *, only_if_needed: bool = False) -> Stream | None:
        """A hosted model that reasons is streamed as a precaution, unless `only_if_needed`."""
        wanted, server = access.stream, _server(model)
        if wanted is None and server not in self._refused:
            may_be_long = model.quirks.elastic and model.reasons and not only_if_needed
            wanted = server in self._cut or may_be_long
        stream = protocol_named(model.protocol).stream
        return stream() if wanted and stream else None

    def ask(
        self, model: Model, stream: Stream, endpoint: Endpoint, body: Json
    ) -> tuple[Endpoint, Json]:
        endpoint, body = stream.ask(endpoint, body)
        if _server(model) in self._refused_options:
            body.pop("stream_options", None)
        return endpoint, body

    def prefer(self, model: Model) -> None:
        """Streams this model from now on, because its idle connections get cut."""
        self._cut.add(_server(model))

    def note_cut(self, model: Model, access: Access, failure: Failure, silent_s: float) -> bool:
        """Notes the failure of an unstreamed call. Returns True if its retry will be streamed."""
        cut = failure.cause == "cut_connection" or _AT_A_GATEWAY.match(failure.message)
        if not cut or silent_s < _SILENT_FOR_S:
            return False
        self.prefer(model)
        return self.open(model, access) is not None

    def note_refusal(self, model: Model, access: Access, failure: Failure, asked: Json) -> bool:
        """Notes the failure of a streamed call. Returns True if it should be sent again at once.

        That is so if the server refused streaming or `stream_options`, which costs nothing.
        """
        about_streams = failure.kind == "blocked" and "stream = false" in failure.advice
        if about_streams and "stream_options" in asked:
            self._refused_options.add(_server(model))
            return True
        has_own_route = "stream" not in asked
        no_route = has_own_route and _NO_ROUTE.match(failure.message)
        if access.stream is None and (about_streams or no_route):
            self._refused.add(_server(model))
            return True
        return False

    def forget_refusal(self, model: Model) -> None:
        self._refused.discard(_server(model))


def _server(model: Model) -> tuple[str, str]:
    return model.base_url, model.id
