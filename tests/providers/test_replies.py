"""Text, stop reasons, usage and cost, from bodies written as the vendors describe them."""

import json

import pytest
from msgspec.structs import replace

from evalq.providers.messages import Reply, ToolCall, Usage
from evalq.providers.model import Price, Quirks
from evalq.providers.prices import cost_nanousd
from tests.support.providers import model, read
from tests.support.simulator import PROTOCOLS

PRICE = Price(input=1, output=4, cached_input=0.1)


def chat(message=None, finish="stop", **rest):
    message = {"role": "assistant", "content": "yes"} | (message or {})
    return "openai-chat", {"choices": [{"message": message, "finish_reason": finish}], **rest}


def routed(finish, native, content="yes"):
    reasons = {"finish_reason": finish, "native_finish_reason": native}
    return "openai-chat", {"choices": [{"message": {"content": content}, **reasons}]}


def said(text, **rest):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **rest}


def responses(output=None, incomplete=None, **rest):
    body = {"status": "completed", "output": [said("yes")] if output is None else output}
    if incomplete:
        body |= {"status": "incomplete", "incomplete_details": {"reason": incomplete}}
    return "openai-responses", body | rest


def anthropic(reason="end_turn", **rest):
    return "anthropic", {"content": [{"type": "text", "text": "yes"}], "stop_reason": reason} | rest


def gemini(parts=({"text": "yes"},), reason="STOP", **rest):
    return "gemini", {"candidates": [{"content": {"parts": parts}, "finishReason": reason}], **rest}


def with_usage(protocol, sent, cached, visible, reasoning):
    output = visible + reasoning
    if protocol == "anthropic":
        return anthropic(
            usage={
                "input_tokens": sent - cached,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": None,
                "output_tokens": output,
                "output_tokens_details": {"thinking_tokens": reasoning},
            }
        )
    if protocol == "gemini":
        counts = {"promptTokenCount": sent, "cachedContentTokenCount": cached}
        counts |= {"candidatesTokenCount": visible, "thoughtsTokenCount": reasoning}
        return gemini(usageMetadata=counts)
    is_responses = protocol == "openai-responses"
    inputs, outputs = ("input", "output") if is_responses else ("prompt", "completion")
    usage = {
        f"{inputs}_tokens": sent,
        f"{inputs}_tokens_details": {"cached_tokens": cached},
        f"{outputs}_tokens": visible if protocol.startswith("xai") else output,
        f"{outputs}_tokens_details": {"reasoning_tokens": reasoning},
        "total_tokens": None if protocol == "xai with no total" else sent + output,
    }
    return responses(usage=usage) if is_responses else chat(usage=usage)


def cost(reply, **fields):
    return cost_nanousd(model(**fields), reply.usage, reply.billed_nanousd)


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "xai"])
def test_cached_input_is_billed_once_at_its_own_price(protocol):
    reply = read(*with_usage(protocol, sent=1000, cached=900, visible=100, reasoning=0))
    assert cost(reply, price=PRICE) == 590_000


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "xai", "xai with no total"])
def test_reasoning_counts_once_as_output(protocol):
    reply = read(*with_usage(protocol, sent=50, cached=0, visible=10, reasoning=990))
    assert reply.usage == Usage(50, 1000, reasoning_tokens=990)


def test_cache_writes_are_inside_openais_input_and_beside_anthropics():
    inside = {"input_tokens": 1000, "input_tokens_details": {"cache_write_tokens": 800}}
    beside = {"input_tokens": 200, "cache_creation_input_tokens": 800}
    for body in (responses(usage=inside), anthropic(usage=beside)):
        assert cost(read(*body), price=Price(1, 4, cache_write=1.25)) == 1_200_000


def test_a_model_with_no_price_has_an_unknown_cost():
    reply = read(*with_usage("openai-chat", 1000, 0, 100, 0))
    assert cost(reply) is None
    assert cost(reply, id="in-no-list", quirks=Quirks(price_list="openai")) is None


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {},
        {"tier": "standard", "output_tokens": None},
        dict.fromkeys(("prompt_tokens", "input_tokens", "output_tokens", "promptTokenCount"), 0),
    ],
)
def test_a_reply_with_no_counts_has_an_unknown_cost(usage):
    bodies = (
        chat(usage=usage),
        responses(usage=usage),
        anthropic(usage=usage),
        gemini(usageMetadata=usage),
    )
    for body in bodies:
        assert read(*body) == Reply("yes")
        assert cost(read(*body), price=PRICE) is None


@pytest.mark.parametrize("bill", [{"cost": 0.002}, {"cost_in_usd_ticks": 20_000_000}])
def test_the_users_price_comes_before_the_bill_and_the_bill_before_the_list(bill):
    counts = {"prompt_tokens": 1000, "completion_tokens": 100}
    listed = {"id": "claude-haiku-4-5", "quirks": Quirks(price_list="anthropic")}
    assert cost(read(*chat(usage=counts | bill)), price=PRICE, **listed) == 1_400_000
    assert cost(read(*chat(usage=counts | bill)), **listed) == 2_000_000
    assert cost(read(*chat(usage=counts)), **listed) == 1_500_000


@pytest.mark.parametrize(
    ("sent", "tier", "usd"),
    [
        (1000, "default", 0.004),
        (1000, "flex", 0.002),
        (1000, "new", 0.004),
        (300_000, None, 1.50225),
    ],
)
def test_the_list_price_follows_the_tier_that_answered_and_the_length(sent, tier, usd):
    body = responses(usage={"input_tokens": sent, "output_tokens": 100}, service_tier=tier)
    assert cost(read(*body), id="gpt-5.4", quirks=Quirks(price_list="openai")) == round(usd * 1e9)


@pytest.mark.parametrize(("category", "nanousd"), [("cyber", 0), ("bio", 500_000)])
def test_anthropic_bills_an_outright_refusal_only_in_some_categories(category, nanousd):
    usage, details = {"input_tokens": 500, "output_tokens": 0}, {"category": category}
    reply = read(*anthropic("refusal", content=[], usage=usage, stop_details=details))
    assert (reply.stop, cost(reply, price=PRICE)) == ("refused", nanousd)


THINKING = {"type": "thinking", "thinking": "no", "signature": "c2ln"}
PLAIN_YES = [
    chat({"reasoning": "no", "reasoning_content": "no", "refusal": None, "tool_calls": None}),
    chat({"refusal": "", "tool_calls": []}, finish=None, error=None, unheard_of={"a": 1}),
    chat({"content": [{"type": "thinking"}, {"type": "text", "text": "yes"}]}, finish="eos"),
    responses([{"type": "reasoning", "content": None}, said("yes")], error=None),
    responses([said("no", phase="commentary"), said("yes", phase="final_answer")], status=None),
    responses([{"type": "unheard_of"}, {"type": "message", "content": None}, said("yes")]),
    anthropic(content=[THINKING, {"type": "unheard_of"}, {"type": "text", "text": "yes"}]),
    anthropic("stop_sequence", stop_details=None),
    anthropic("unheard_of", content=[{"type": "text", "text": letter} for letter in "yes"]),
    gemini([{"text": "no", "thought": True}, {"text": "yes"}, {"thoughtSignature": "c2ln"}]),
    gemini([{"text": None}, {"text": "yes", "functionCall": None}], promptFeedback=None),
    gemini(reason=None),
    gemini(reason="UNHEARD_OF"),
]
TRUNCATED = [
    chat({"content": None}, "length"),
    chat(finish="model_length"),
    responses([{"type": "reasoning"}], "max_output_tokens"),
    ("openai-responses", {"status": "incomplete", "output": None}),
    anthropic("max_tokens", content=[]),
    anthropic("model_context_window_exceeded"),
    gemini(reason="MAX_TOKENS"),
    ("gemini", {"candidates": [{"finishReason": "MAX_TOKENS"}]}),
]
REFUSED = [
    chat({"content": None, "refusal": "No."}),
    chat(finish="sensitive"),
    gemini(reason="MODEL_ARMOR"),
    ("openai-chat", {"choices": [{"finish_reason": "content_filter"}]}),
    responses([{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]),
    responses([], "content_filter"),
    anthropic("refusal", content=None),
    ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}),
    *(gemini(reason=reason) for reason in ("SAFETY", "RECITATION", "IMAGE_SAFETY", "OTHER")),
    gemini([], "UNHEARD_OF"),
]


@pytest.mark.parametrize("body", PLAIN_YES)
def test_reasoning_nulls_and_new_fields_leave_the_text_as_it_is(body):
    assert replace(read(*body), reasoning="", unknown_stop=None) == Reply("yes")


THOUGHT = [{"type": "text", "text": "no"}]
REASONED = [
    chat({"reasoning": "no", "reasoning_details": [{"type": "reasoning.text", "text": "no"}]}),
    chat({"reasoning": None, "reasoning_content": "no"}),
    chat({"reasoning_details": [{"summary": "no"}, {"type": "reasoning.encrypted", "data": "x"}]}),
    chat({"content": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": "yes"}]}),
    responses([{"type": "reasoning", "summary": THOUGHT}, said("yes")]),
    responses([{"type": "reasoning", "summary": [], "content": THOUGHT}, said("yes")]),
    anthropic(content=[THINKING, {"type": "redacted_thinking"}, {"type": "text", "text": "yes"}]),
    gemini([{"text": "no", "thought": True}, {"text": "yes"}]),
]


@pytest.mark.parametrize("body", REASONED)
def test_reasoning_is_kept_beside_the_answer(body):
    assert read(*body) == Reply("yes", reasoning="no")


@pytest.mark.parametrize(
    "body",
    [
        *(chat(finish=reason) for reason in ("abort", "error", "network_error", "ABORTED")),
        chat(finish="insufficient_system_resource"),
        routed("stop", "abort"),
        responses(status="in_progress"),
        responses(incomplete="server_error"),
        anthropic("schema_enforcement_failed"),
        gemini(reason="MALFORMED_RESPONSE"),
    ],
)
def test_a_reply_that_the_server_broke_off_is_no_answer(body):
    assert read(*body).kind == "transient"


def test_a_broken_off_reply_is_booked():
    usage = {"prompt_tokens": 5, "completion_tokens": 7}
    assert read(*chat(finish="abort", usage=usage)).usage == Usage(5, 7)
    assert read(*chat(finish="abort", usage=usage | {"cost": 0.25})).billed_nanousd == 250_000_000
    assert read(*chat(finish="abort")).maybe_billed


def test_a_reason_that_evalq_does_not_know_is_graded_and_kept():
    bodies = (chat(finish="new"), responses(status="new"), anthropic("new"), gemini(reason="new"))
    assert [read(*body) for body in bodies] == [Reply("yes", unknown_stop="new")] * 4


def groq(code, written):
    error = {"type": "invalid_request_error", "code": code, "failed_generation": written}
    return "openai-chat", {"error": error}, 400


@pytest.mark.parametrize(
    "body",
    [
        gemini([], "MALFORMED_FUNCTION_CALL"),
        gemini([{"functionCall": {"name": "unheard_of"}}], "UNEXPECTED_TOOL_CALL"),
        chat({"content": None}, "function_call_filter: MALFORMED_FUNCTION_CALL"),
        routed("error", "MALFORMED_FUNCTION_CALL", content=""),
        groq("tool_use_failed", "<function=f>{4"),
        groq("tool_use_failed", "<function=f>{4")[:2],
    ],
)
def test_a_botched_tool_call_is_the_models_reply_and_can_be_sent_back(body):
    reply = read(*body)
    [call] = reply.tool_calls
    assert (reply.text, reply.stop, type(json.loads(call.arguments))) == ("", "done", dict)


def test_json_that_groq_would_not_pass_on_is_the_models_reply():
    assert read(*groq("json_validate_failed", '{"a": }')) == Reply('{"a": }')
    assert read(*groq("json_validate_failed", "max completion tokens reached")).stop == "truncated"


@pytest.mark.parametrize("half", [rb"\ud83d", rb"\ude00", b"\xf0\x9f"])
def test_half_a_character_does_not_spoil_a_reply(half):
    for protocol, body in (chat(), responses(), anthropic(), gemini()):
        data = json.dumps(body).encode().replace(b"yes", rb"yes \ud83d\ude00 " + half)
        assert read(protocol, data) == Reply("yes 😀 \ufffd")


def test_with_ones_own_key_at_openrouter_the_upstreams_bill_is_added_to_the_fee():
    counts = {"prompt_tokens": 1, "cost": 0.001, "cost_details": {"upstream_inference_cost": 0.02}}
    assert cost(read(*chat(usage=counts | {"is_byok": True}))) == 21_000_000
    assert cost(read(*chat(usage=counts | {"is_byok": False}))) == 1_000_000


@pytest.mark.parametrize("body", TRUNCATED)
def test_a_reply_that_met_the_cap_is_truncated(body):
    assert read(*body).stop == "truncated"


@pytest.mark.parametrize("body", REFUSED)
def test_a_refusal_is_a_reply(body):
    assert read(*body).stop == "refused"


def test_the_model_that_answered_is_kept():
    bodies = (chat(model="b"), responses(model="b"), anthropic(model="b"), gemini(modelVersion="b"))
    assert [read(*body).answered_by for body in bodies] == ["b"] * 4


@pytest.mark.parametrize(
    ("written", "kept"), [('{"a": ', '{"a": '), ({"a": 1}, '{"a":1}'), ("", "{}"), (None, "{}")]
)
def test_a_tools_arguments_are_kept_as_json_text_even_when_malformed(written, kept):
    call = {"name": "f", "arguments": written}
    bodies = (
        chat({"tool_calls": [{"id": "c", "function": call}]}),
        responses([{"type": "function_call", "call_id": "c", **call}]),
    )
    for body in bodies:
        assert read(*body).tool_calls == (ToolCall("c", "f", kept),)


def test_a_gemini_turn_goes_back_with_its_role():
    reply = read(*gemini([{"functionCall": {"name": "f"}, "thoughtSignature": "c2ln"}]))
    assert reply.tool_calls == (ToolCall("", "f", "{}"),)
    assert json.loads(reply.native)["role"] == "model"
