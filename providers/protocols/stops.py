"""Why a reply ended, in every vendor's words. One table, as gateways pass on each other's."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import Failure
from evalq.providers.messages import Reply, Stop, ToolCall, Usage

# `bad_call` is the model's own failure, and is scored. `broken_off` is the server's.
Ending = Stop | Literal["bad_call", "broken_off"]

MALFORMED_CALL = "malformed_call"  # Stands for a tool call that the provider could not read.

_LONGEST_REASON = 60
_REASONS: dict[Ending, str] = {
    "done": "stop end_turn stop_sequence eos eos_token complete completed"
    " tool_calls tool_call tool_use function_call",
    "truncated": "length max_tokens max_output_tokens model_length model_context_window_exceeded"
    " error_limit repetition pause_turn continuation too_many_tool_calls",
    "refused": "content_filter content_filtered refusal sensitive error_toxic guardrail_intervened"
    " safety recitation language blocklist prohibited_content spii escalation model_armor"
    " image_safety image_prohibited_content image_recitation image_other",
    "bad_call": "malformed_function_call unexpected_tool_call malformed_tool_use"
    " malformed_model_output",
    "broken_off": "error abort aborted cancelled canceled failed timeout network_error server_error"
    " insufficient_system_resource engine_overloaded malformed_response schema_enforcement_failed",
}
_ENDINGS = {reason: ending for ending, words in _REASONS.items() for reason in words.split()}


def ending_of(reason: object) -> Ending | None:
    """None for a reason that evalq does not know. Many servers give none for a normal end."""
    if not reason:
        return "done"
    # Gemini's chat endpoint writes "content_filter: OTHER".
    words = str(reason).lower().split(":")
    return _ENDINGS.get(words[-1].strip()) or _ENDINGS.get(words[0])


def ended(reply: Reply, reason: object, detail: str | None = None) -> Reply | Failure:
    """What `reply` amounts to, given the server's reason for stopping and its words on that."""
    match ending_of(reason):
        case None:
            return replace(reply, unknown_stop=str(reason)[:_LONGEST_REASON])
        case "broken_off":
            message = f"the server broke off the reply ({reason})"
            failure = Failure("transient", "server_error", message, maybe_billed=True)
            return replace(failure, usage=reply.usage, billed_nanousd=reply.billed_nanousd)
        case "bad_call":
            calls = reply.tool_calls or (_malformed(detail or str(reason)),)
            return replace(reply, tool_calls=calls)
        case "truncated" | "refused" as stop if reply.stop == "done":
            return replace(reply, stop=stop)
    return reply


def own_failure(error: object, usage: Usage | None = None) -> Reply | None:
    """Groq checks what the model wrote, and answers with an error where others pass it on."""
    if not isinstance(error, dict):
        return None
    written = str(error.get("failed_generation") or "")
    match error.get("code"):
        case "tool_use_failed":
            return Reply("", usage=usage, tool_calls=(_malformed(written),))
        case "json_validate_failed" if written.startswith("max completion tokens reached"):
            return Reply("", "truncated", usage)
        case "json_validate_failed":
            return Reply(written, usage=usage)
        case "output_parse_failed":
            return Reply("", usage=usage, reasoning=written)
    return None


def _malformed(written: str) -> ToolCall:
    """Without it, a model that botched a call would pass for one that chose to make none."""
    return ToolCall("malformed", MALFORMED_CALL, msgspec.json.encode({"written": written}).decode())
