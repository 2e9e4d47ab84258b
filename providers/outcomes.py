"""The one place that decides whether a response is a reply or a failure.

Whole responses, streams and the results of batches all come through here.
"""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from evalq.providers import known_secrets
from evalq.providers.errors import Failure
from evalq.providers.hiding import presentable
from evalq.providers.http import Response, too_long
from evalq.providers.messages import Prompt, Reply, ToolCall
from evalq.providers.model import Access, Model
from evalq.providers.protocols.failures import failure_inside_200, failure_of
from evalq.providers.protocols.record import protocol_named
from evalq.providers.protocols.stops import MALFORMED_CALL, ending_of
from evalq.providers.protocols.wire import ODD_SHAPE, Json, Reported, Stopped, Unfinished, parsed
from evalq.providers.streaming import StreamReader
from evalq.providers.tokens import text_tokens

MAX_REPLY_BYTES = 16 * 2**20

_LONGEST_REASON = 60
_SMALLEST_CONTEXT = 2048  # In tokens. Ollama cuts no shorter prompt by default.
_CUT_STREAM = Failure(
    "transient", "cut_connection", "the stream ended before its last event", maybe_billed=True
)

Outcome = Reply | Unfinished | Failure  # The result of one HTTP request.


def read_response(model: Model, response: Response, prompt: Prompt | None = None) -> Outcome:
    """Pass the `prompt` so that an error which quotes it is not classified by the quoted words."""
    if response.status < 300:
        try:
            return _read_body(model, parsed(response.body), prompt)
        except ODD_SHAPE:
            return garbled(model, response.body)
    failure = failure_of(model, *response, prompt)
    with suppress(*ODD_SHAPE):
        decoded = protocol_named(model.protocol).decode(model, parsed(response.body))
        if isinstance(decoded, Reported):
            mistake = _models_mistake(decoded) if response.status == 400 else None
            return _with_cost(mistake or failure, decoded)
    return failure


def read_stream(
    model: Model, reader: StreamReader, ending: Response | Failure, prompt: Prompt | None = None
) -> Outcome:
    """A stream whose last event has arrived is a reply, even if its connection then broke."""
    if isinstance(ending, Failure) and ending.cause == "too_long":
        return ending
    try:
        body = reader.whole(closed_cleanly=isinstance(ending, Response))
        if body is None:
            return ending if isinstance(ending, Failure) else _CUT_STREAM
        outcome = _read_body(model, body, prompt)
    except ODD_SHAPE:
        return garbled(model, b"an event of its stream cannot be read")
    if isinstance(outcome, Failure):
        if not reader.stream.has_output:
            return outcome
        return _counted_if_billed(replace(outcome, maybe_billed=not outcome.usage))
    reply = outcome.reply if isinstance(outcome, Unfinished) else outcome
    if len(reply.text) + len(reply.reasoning) + len(reply.native or "") > MAX_REPLY_BYTES:
        return failed_after(reply, too_long(MAX_REPLY_BYTES))
    reply = replace(reply, first_token_ms=reader.first_token_ms)
    return outcome._replace(reply=reply) if isinstance(outcome, Unfinished) else reply


def ready_to_store(outcome: Reply | Failure, access: Access) -> Reply | Failure:
    """The last step of every call. It hides secrets, and puts a failure into its final words."""
    if isinstance(outcome, Reply):
        known_secrets.learn(access.api_key_env or "an API key", access.api_key)
        return known_secrets.hidden_in(outcome)  # Every known secret, and not only this call's.
    return presentable(_counted_if_billed(outcome), access)


def failed_after(reply: Reply, failure: Failure) -> Failure:
    """Fails a call whose reply cannot be used, and keeps what that reply cost."""
    return replace(failure, usage=reply.usage, billed_nanousd=reply.billed_nanousd)


def reached_cap(model: Model, reply: Reply) -> bool:
    cap = model.params.max_output_tokens
    return bool(cap and reply.usage and reply.usage.output_tokens >= cap)


def _read_body(model: Model, body: Json, prompt: Prompt | None) -> Outcome:
    decoded = protocol_named(model.protocol).decode(model, body)
    if isinstance(decoded, Reported):
        outcome = _models_mistake(decoded) or failure_inside_200(model, decoded.error, prompt)
        return _with_cost(outcome, decoded)
    read = _by_stop_reason(model, *decoded) if isinstance(decoded, Stopped) else decoded
    if model.quirks.cuts_long_prompts and prompt and isinstance(read, Reply):
        return _unless_prompt_was_cut(read, prompt)
    return read


def _unless_prompt_was_cut(reply: Reply, prompt: Prompt) -> Reply | Failure:
    """Ollama answers a prompt that it has cut without saying so. Only its token count shows it.

    Older versions cut a prompt to the size of the context, and newer ones to just over half of it.
    Both drop whole earlier messages first. Context sizes are multiples of 1,024.
    """
    counted, estimate = reply.usage.input_tokens if reply.usage else 0, text_tokens(prompt)
    if not counted or estimate < _SMALLEST_CONTEXT:
        return reply
    # The estimate is rough. The rounder the count, the smaller the gap that is suspicious.
    gap = {0: 1, 1: 1.5, 2: 1.5, 3: 1.5}.get(counted % 1024, 3)
    if estimate <= gap * counted:
        return reply
    message = f"the server read only {counted:,} tokens of a prompt of about {estimate:,}"
    advice = "restart Ollama with a larger OLLAMA_CONTEXT_LENGTH, and resume the run"
    return failed_after(reply, Failure("invalid", "too_long", message, advice=advice))


def _by_stop_reason(model: Model, reply: Reply, reason: object, detail: str | None) -> Outcome:
    match protocol_named(model.protocol).stop_reasons.get(str(reason)) or ending_of(reason):
        case None:
            return replace(reply, unknown_stop=str(reason)[:_LONGEST_REASON])
        case "broken_off":
            message = f"the server broke off the reply ({reason})"
            failure = Failure("transient", "server_error", message, maybe_billed=True)
            return failed_after(reply, failure)
        case "bad_call":
            calls = reply.tool_calls or (_malformed_call(detail or str(reason)),)
            return replace(reply, tool_calls=calls)
        case "truncated" | "refused" as stop if reply.stop == "done":
            return replace(reply, stop=stop)
    return reply


def _with_cost(outcome: Reply | Failure, error: Reported) -> Reply | Failure:
    """An error may state tokens or a cost. Those were billed, so the run must book them."""
    if error.usage is None and error.billed_nanousd is None:
        return outcome
    billed = replace(outcome, usage=error.usage, billed_nanousd=error.billed_nanousd)
    return replace(billed, maybe_billed=False) if isinstance(billed, Failure) else billed


def _models_mistake(reported: Reported) -> Reply | None:
    """Groq answers with an error when the model writes bad JSON or a bad tool call.

    Other providers return what the model wrote. So that scores compare, this is a reply too.
    """
    error = reported.error if isinstance(reported.error, dict) else {}
    written = str(error.get("failed_generation") or "")
    match error.get("code"):
        case "tool_use_failed":
            return Reply("", tool_calls=(_malformed_call(written),))
        case "json_validate_failed" if written.startswith("max completion tokens reached"):
            return Reply("", "truncated")
        case "json_validate_failed":
            return Reply(written)
        case "output_parse_failed":
            return Reply("", reasoning=written)
    return None


def _malformed_call(written: str) -> ToolCall:
    """Records a tool call that could not be parsed, so that it is not graded as "no call"."""
    return ToolCall("malformed", MALFORMED_CALL, msgspec.json.encode({"written": written}).decode())


def garbled(model: Model, body: bytes) -> Failure:
    said = body[:2000].decode(errors="replace")
    message = f"the reply is not in the {model.protocol} protocol: {said or 'it is empty'}"
    return Failure("transient", "garbled", message, maybe_billed=True)


def _counted_if_billed(failure: Failure) -> Failure:
    """Rate limits are retried without limit, so one that costs money must use up an attempt."""
    cost_money = failure.usage or failure.billed_nanousd or failure.maybe_billed
    if failure.kind == "rate_limited" and cost_money:
        return replace(failure, kind="transient")
    return failure
