"""Turns one caller's requests into waited calls, and their outcomes into responses."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.model import Model
from evalq.providers.prices import cost_nanousd
from evalq.providers.protocols.wire import ODD_SHAPE, Json, parsed
from evalq.runner.relay import whole
from evalq.runner.relay.errors import RequestError, error_body
from evalq.runner.relay.models import Models
from evalq.runner.relay.provider_state import ProviderState
from evalq.runner.relay.routes import RelayRoute
from evalq.runner.relay.translation import Translator
from evalq.runner.runs.planning.models import FROM_RUN
from evalq.runner.runs.queueing.reuse import relayed_replies
from evalq.runner.runs.snapshot import load_run
from evalq.workers.asking import Asker
from evalq.workers.job import Role, StoredReply
from evalq.workers.waiting import Settled

# SDKs retry these statuses, and the relay has already retried all that is worth it.
_RETRIED_BY_SDKS = (408, 409, 429)
# What a response has if it comes whole. A stream that evalq put back together lacks it.
_CHAT_ENVELOPE = {"id": "chatcmpl-evalq", "object": "chat.completion", "created": 0}


class RelayResponse(NamedTuple):
    status: int
    body: bytes


class RelayCaller:
    """The program that holds one token."""

    def __init__(self, asker: Asker, models: Models, role: Role) -> None:
        self.asker = asker
        self._models, self._role = models, role
        self._state = ProviderState()
        self._translator = Translator(models.fitted)
        self._from_runs: dict[str, Model] = {}
        self._without_chat: set[str] = set()  # Models that turn out to speak only Responses.

    async def answer(
        self, route: RelayRoute, body: Json, headers: Mapping[str, str]
    ) -> RelayResponse:
        """Raises RequestError, or RunStoppedError."""
        model = await self._model(route.model or body.get("model"), route)
        can_translate = (route.protocol, route.action) == ("openai-chat", "generate")
        is_whole = whole.speaks(model, route.protocol)
        if is_whole and not (can_translate and model.name in self._without_chat):
            call = await self._passed_on(route, model, body, headers)
            has_no_route = call.refusal and call.refusal.status in (404, 405)
            if not (has_no_route and can_translate and model.protocol == "openai-responses"):
                return _answer(route, call)
            self._without_chat.add(model.name)
        if not can_translate:
            raise RequestError(
                f"{model.name} speaks the {model.protocol} protocol, so it cannot take this "
                "request. Call it in its own protocol, or through Chat Completions."
            )
        call = await self._ask(model, self._translator.prepare(model, body))
        return _answer(route, call, self._translator.response(call) if call.stored else None)

    async def _passed_on(
        self, route: RelayRoute, model: Model, body: Json, headers: Mapping[str, str]
    ) -> Settled:
        if body.get("background"):
            raise RequestError("The relay waits for each reply. Leave `background` out.")
        reference = self._state.reference(body)
        call = await self._ask(model, whole.prepare(route, model, body, headers, reference))
        if body.get("store") is not False:
            self._state.remember(call, reference)
        return call

    async def _ask(self, model: Model, it: whole.ReadyRequest) -> Settled:
        if (
            await self.asker.calls.lane(model, self._role)
        ).model.replies_from != model.replies_from:
            raise RequestError(
                f"This run already has {model.name} with other replies, and a run has each model "
                "once. Use a run for each."
            )
        return await self.asker.ask(
            model,
            it.task,
            it.images,
            self._role,
            bounds=it.bounds,
            identity=it.identity,
            second_ask=it.second_ask,
        )

    async def _model(self, name: object, route: RelayRoute) -> Model:
        if not (isinstance(name, str) and name.startswith(FROM_RUN)):
            return self._models.named(name, route.protocol)
        if name not in self._from_runs:
            store = self.asker.calls.store
            try:
                source = await load_run(store, name.removeprefix(FROM_RUN))
            except InputError as error:
                raise RequestError(str(error)) from None
            model = self._models.of_run(source.run)
            if model.replies_from and source.run.relayed:
                self.asker.earlier[source.name] = await relayed_replies(store, source)
            self._from_runs[name] = model
        return self._from_runs[name]


def _answer(route: RelayRoute, call: Settled, response: Json | None = None) -> RelayResponse:
    if not call.stored:
        return _refused(route, call)
    reply = call.stored.reply
    if response is None:
        data = (reply.response or "").encode()
        was_streamed = reply.first_token_ms is not None
        if (route.protocol, route.action) != ("openai-chat", "generate") or not (
            was_streamed or route.from_kaggle
        ):
            return RelayResponse(200, data)
        response = _CHAT_ENVELOPE | parsed(data)
        response["choices"] = [{"index": at} | it for at, it in enumerate(response["choices"])]
    if route.from_kaggle and isinstance(response.get("usage"), dict):
        response["usage"]["cost"] = _kaggles_cost(call.model, call.stored)
    return RelayResponse(200, msgspec.json.encode(response))


def _refused(route: RelayRoute, call: Settled) -> RelayResponse:
    """The provider's own error if there is one, and otherwise evalq's account of it."""
    status, refusal = 400, call.refusal
    if refusal and 400 <= refusal.status < 500 and refusal.status not in _RETRIED_BY_SDKS:
        status = refusal.status
        with suppress(*ODD_SHAPE):
            parsed(refusal.body.encode())
            return RelayResponse(status, refusal.body.encode())
    return RelayResponse(
        status, msgspec.json.encode(error_body(route.protocol, status, call.error or ""))
    )


def _kaggles_cost(model: Model, stored: StoredReply) -> Json:
    """kaggle-benchmarks fails on a cost that is a number, as OpenRouter's is."""
    usage, total = stored.reply.usage, stored.cost_nanousd
    if not usage or total is None:
        return {}
    of_input = min(total, cost_nanousd(model, replace(usage, output_tokens=0), None) or 0)
    return {
        "input_tokens_cost_nanodollars": of_input,
        "output_tokens_cost_nanodollars": total - of_input,
    }
