"""Sends a whole request on to its provider, and keeps the provider's whole response."""

import time

import msgspec
from msgspec.structs import replace

from evalq.providers import outcomes
from evalq.providers.errors import Failure
from evalq.providers.http import Http, Response
from evalq.providers.messages import Prompt, Reply, Usage
from evalq.providers.model import Access, Gauges, Model
from evalq.providers.outcomes import MAX_REPLY_BYTES, Outcome
from evalq.providers.protocols.failures import failure_inside_200, failure_of
from evalq.providers.protocols.limits import gauges_in
from evalq.providers.protocols.openai_common import billed_nanousd
from evalq.providers.protocols.record import protocol_named
from evalq.providers.protocols.wire import ODD_SHAPE, Endpoint, Json, Unfinished, count, parsed
from evalq.providers.stream_choice import StreamChoice
from evalq.providers.streaming import StreamReader
from evalq.providers.whole_request import Refusal, WholeRequest

_MAX_EMBEDDINGS_BYTES = 128 * 2**20  # OpenAI takes 2,048 texts at once, with 3,072 numbers each.
_LONGEST_REFUSAL = 20_000
_ABOUT_THE_CALL = {"error", "usage", "usageMetadata"}
_EMBEDDED_TOKENS = ("prompt_tokens", "total_tokens", "promptTokenCount")
# For each route besides the usual one: how the usual path ends, and what to put in its place.
_OTHER_ROUTES = {
    ("openai-chat", "embed"): ("/chat/completions", "/embeddings"),
    ("openai-responses", "count_tokens"): ("/responses", "/responses/input_tokens"),
    ("anthropic", "count_tokens"): ("/messages", "/messages/count_tokens"),
    ("gemini", "count_tokens"): (":generateContent", ":countTokens"),
    ("gemini", "embed"): (":generateContent", ":embedContent"),
    ("gemini", "embed_many"): (":generateContent", ":batchEmbedContents"),
}


async def pass_on(
    http: Http,
    streams: StreamChoice,
    model: Model,
    access: Access,
    request: WholeRequest,
    prompt: Prompt,
) -> tuple[Reply | Failure, Gauges | None]:
    """`prompt` is the request's text, so that an error which quotes it is not misread."""
    exchange = _Exchange(http, streams, model, access, request, prompt)
    outcome = await exchange.send(request.body)
    refusal = outcome.refusal if isinstance(outcome, Failure) else None
    if request.standalone and refusal and refusal.status in (400, 404):
        outcome = await exchange.send(request.standalone)
    return outcomes.ready_to_store(outcome, access), exchange.gauges


class _Exchange:
    def __init__(
        self,
        http: Http,
        streams: StreamChoice,
        model: Model,
        access: Access,
        request: WholeRequest,
        prompt: Prompt,
    ) -> None:
        self.gauges: Gauges | None = None
        self._http, self._streams, self._request, self._prompt = http, streams, request, prompt
        self._is_usual_route = (request.protocol, request.action) == (model.protocol, "generate")
        self._model = replace(model, protocol=request.protocol)
        self._access = access if request.streamable else replace(access, stream=False)

    async def send(self, body: str) -> Reply | Failure:
        model, access, streams = self._model, self._access, self._streams
        endpoint, data, reader, asked = self._endpoint(), body.encode(), None, Json()
        # A stream that is put back together keeps only the fields that evalq knows. So the call is
        # streamed only if it has to be.
        if stream := streams.open(model, access, only_if_needed=True):
            endpoint, asked = streams.ask(model, stream, endpoint, parsed(data))
            data, reader = msgspec.json.encode(asked), StreamReader(stream, MAX_REPLY_BYTES)
        generates, started = self._request.action == "generate", time.monotonic()
        response = await self._http.request(
            "POST",
            access,
            endpoint,
            data,
            MAX_REPLY_BYTES if generates else _MAX_EMBEDDINGS_BYTES,
            reader=reader.read if reader else None,
            silence_s=access.silence_s if reader else None,
        )
        if reader and reader.response:
            return self._read_stream(reader, response)
        outcome = response if isinstance(response, Failure) else self._read(response)
        if isinstance(outcome, Reply):
            return outcome
        if reader and streams.note_refusal(model, access, outcome, asked):
            return await self.send(body)
        if not reader and streams.note_cut(model, access, outcome, time.monotonic() - started):
            return replace(outcome, streams_next=True)
        return outcome

    def _endpoint(self) -> Endpoint:
        request = self._request
        path, headers = protocol_named(request.protocol).endpoint(self._model, self._access)
        if request.action != "generate":
            usual, other = _OTHER_ROUTES[request.protocol, request.action]
            path = path.removesuffix(usual) + other
        return Endpoint(path, headers | request.headers)

    def _read(self, response: Response) -> Reply | Failure:
        model = self._model
        self.gauges = gauges_in(model, *response, protocol_named(model.protocol).read_limits)
        if response.status >= 300:
            return self._refused(response)
        if self._request.action == "generate":
            return _keeping(outcomes.read_response(model, response, self._prompt), response.body)
        try:
            return _keeping(self._without_text(response.body), response.body)
        except ODD_SHAPE:
            return outcomes.garbled(model, response.body)

    def _read_stream(self, reader: StreamReader, ending: Response | Failure) -> Reply | Failure:
        assert reader.response
        model, headers = self._model, reader.response.headers
        self.gauges = gauges_in(
            model, 200, headers, b"", protocol_named(model.protocol).read_limits
        )
        outcome = outcomes.read_stream(model, reader, ending, self._prompt)
        if isinstance(outcome, Failure):
            return outcome
        return _keeping(outcome, msgspec.json.encode(reader.stream.whole()))

    def _without_text(self, data: bytes) -> Reply | Failure:
        """Reads the bill of a token count, which is free, or of embeddings."""
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])  # Skips the vectors.
        body = {name: parsed(bytes(fields[name])) for name in fields.keys() & _ABOUT_THE_CALL}
        if body.get("error"):
            return failure_inside_200(self._model, body["error"], self._prompt)
        if self._request.action == "count_tokens":
            return Reply(data.decode(), usage=Usage(0, 0), billed_nanousd=0)
        usage = body.get("usage") or body.get("usageMetadata")
        tokens = max(count(usage, name) for name in _EMBEDDED_TOKENS)
        billed = billed_nanousd(body)
        return Reply("<embeddings>", "done", Usage(tokens, 0) if tokens else None, None, billed)

    def _refused(self, response: Response) -> Failure:
        outcome = outcomes.read_response(self._model, response, self._prompt)
        if not isinstance(outcome, Failure):  # evalq would grade this error as a model's mistake.
            outcome = failure_of(self._model, *response, self._prompt)
        said = response.body[:_LONGEST_REFUSAL].decode(errors="replace")
        # A 404 may be about a route that this server lacks, or a file or response that the request
        # names. Only a missing model is a reason to stop the run.
        is_about_the_model = self._is_usual_route and "model" in outcome.message.lower()
        if response.status in (404, 405) and not is_about_the_model:
            outcome = replace(outcome, kind="invalid", cause="bad_request")
        return replace(outcome, refusal=Refusal(response.status, said))


def _keeping(outcome: Outcome, body: bytes) -> Reply | Failure:
    """The reply with the whole response, and without the parts that would only repeat it."""
    if isinstance(outcome, Failure):
        return outcome
    reply = outcome.reply if isinstance(outcome, Unfinished) else outcome
    return replace(reply, response=body.decode("utf-8-sig", errors="replace"), native=None)
