"""Every error that the vendors document, in their own body shapes, gets the right remedy."""

import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from evalq.providers.hiding import presentable
from evalq.providers.messages import Message, Prompt, Text
from evalq.providers.model import Params
from tests.support.providers import IMAGE, QUESTION, access, read
from tests.support.simulator import PROTOCOLS

LIMITED = "rate_limited rate_limit"
SERVER = "transient server_error"
TIMEOUT = "transient timeout"
NO_CREDIT = "blocked no_credit"
DAILY = "blocked daily_quota"
BAD_KEY = "blocked bad_key"
UNKNOWN = "blocked unknown_model"
NO_VISION = "blocked no_vision"
FORBIDDEN = "blocked forbidden"
SETTING = "blocked bad_request"
TOO_LONG = "invalid too_long"
BAD_IMAGE = "invalid bad_image"
FILTERED = "invalid filtered"
BAD_REQUEST = "invalid bad_request"

INVALID = "invalid_request_error"
QUOTA = "You exceeded your current quota, please check your plan and billing details."
RPC = "type.googleapis.com/google.rpc."


def openai(code, message="No.", kind=INVALID, param=None):
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def anthropic(kind, message="No.", code=None):
    details = {"details": {"error_code": code}} if code else {}
    return {"type": "error", "error": {"type": kind, "message": message, **details}}


def gemini(code, status, message="No.", *details):
    return {"error": {"code": code, "message": message, "status": status, "details": details}}


def gemini_quota(*quota_ids, value="250"):
    violations = [{"quotaId": name, "quotaValue": value} for name in quota_ids]
    failure = {"@type": f"{RPC}QuotaFailure", "violations": violations}
    delay = {"@type": f"{RPC}RetryInfo", "retryDelay": "2.5s"}
    return gemini(429, "RESOURCE_EXHAUSTED", QUOTA, failure, delay)


def xai(message):
    return {"code": "Some resource has been exhausted", "error": message}


def router(code, message="No.", **metadata):
    return {"error": {"code": code, "message": message, "metadata": metadata}}


PER_MINUTE = "GenerateRequestsPerMinutePerProjectPerModel"
PER_DAY = "GenerateRequestsPerDayPerProjectPerModel-FreeTier"
OUT_OF_CREDIT = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
)
IMAGE_CODES = (
    "invalid_image",
    "invalid_image_format",
    "invalid_base64_image",
    "image_too_large",
    "image_parse_error",
    "unsupported_image_media_type",
)

OPENAI = [
    (429, openai("rate_limit_exceeded", "Rate limit reached on tokens per min (TPM)."), LIMITED),
    (429, openai("slow_down"), LIMITED),
    (429, openai("resource_unavailable", "Flex has no capacity."), LIMITED),
    (429, openai("rate_limit_exceeded", "Limit on requests per day (RPD): 200."), DAILY),
    (429, openai("rate_limit_exceeded", "Request too large for m on tokens per min"), TOO_LONG),
    *((429, openai(code, QUOTA), NO_CREDIT) for code in OUT_OF_CREDIT),
    (429, openai(None, QUOTA, "insufficient_quota"), NO_CREDIT),
    (503, openai("server_is_overloaded"), SERVER),
    (500, openai(None, kind="server_error"), SERVER),
    (408, openai(None), TIMEOUT),
    (409, openai(None), SERVER),
    (401, openai("invalid_api_key"), BAD_KEY),
    (404, openai("model_not_found"), UNKNOWN),
    (400, openai("context_length_exceeded"), TOO_LONG),
    *((400, openai(code), BAD_IMAGE) for code in IMAGE_CODES),
    (400, openai(None, "image_url is only supported by certain models."), NO_VISION),
    (400, openai("invalid_prompt"), FILTERED),
    (400, openai("bio_policy"), FILTERED),
    (400, openai("content_filter"), FILTERED),
    (400, openai(None, param="service_tier"), FORBIDDEN),
    (400, openai("unsupported_value", param="temperature"), SETTING),
    (400, openai("cyber_policy"), FILTERED),
]
ANTHROPIC = [
    (429, anthropic("rate_limit_error"), LIMITED),
    (429, anthropic("rate_limit_error", code="ramp_limit_exceeded"), LIMITED),
    (429, anthropic("rate_limit_error", code="enforced_spend_limit_reached"), NO_CREDIT),
    (429, anthropic("rate_limit_error", code="contract_spend_limit_reached"), NO_CREDIT),
    (529, anthropic("overloaded_error"), SERVER),
    (500, anthropic("api_error"), SERVER),
    (504, anthropic("timeout_error"), TIMEOUT),
    (400, anthropic(INVALID, "You have reached your specified API usage limits."), NO_CREDIT),
    (400, anthropic(INVALID, "Your credit balance is too low."), NO_CREDIT),
    (402, anthropic("billing_error"), NO_CREDIT),
    (401, anthropic("authentication_error"), BAD_KEY),
    (403, anthropic("permission_error"), FORBIDDEN),
    (404, anthropic("not_found_error"), UNKNOWN),
    (400, anthropic(INVALID, "prompt is too long: 250000 tokens"), TOO_LONG),
    (413, anthropic("request_too_large"), TOO_LONG),
    (400, anthropic(INVALID, "Could not process image"), BAD_IMAGE),
    (400, anthropic(INVALID, "This model does not support image/bmp"), BAD_IMAGE),
]
GEMINI = [
    (429, gemini_quota(PER_MINUTE), LIMITED),
    (429, gemini(429, "RESOURCE_EXHAUSTED", QUOTA), LIMITED),
    (429, gemini(429, "RESOURCE_EXHAUSTED", "The spend limit for 10 minutes is hit."), LIMITED),
    (429, gemini_quota(PER_DAY), DAILY),
    (429, [gemini_quota(PER_MINUTE, PER_DAY)], DAILY),
    (429, gemini_quota(PER_DAY, value="0"), FORBIDDEN),
    (429, gemini(429, "RESOURCE_EXHAUSTED", "Metric: requests_per_day, limit: 0\n"), FORBIDDEN),
    (429, gemini(429, "RESOURCE_EXHAUSTED", "The project is over its spending cap."), NO_CREDIT),
    *(
        (status, gemini(status, "RESOURCE_EXHAUSTED", "No prepayment credits."), NO_CREDIT)
        for status in (402, 429)
    ),
    (503, gemini(503, "UNAVAILABLE"), SERVER),
    (500, gemini(500, "INTERNAL"), SERVER),
    (504, gemini(504, "DEADLINE_EXCEEDED"), TIMEOUT),
    (400, gemini(400, "FAILED_PRECONDITION"), FORBIDDEN),
    (400, gemini(400, "INVALID_ARGUMENT", "API key not valid."), BAD_KEY),
    (400, gemini(400, "INVALID_ARGUMENT", "No.", {"reason": "API_KEY_INVALID"}), BAD_KEY),
    (403, gemini(403, "PERMISSION_DENIED"), BAD_KEY),
    (404, gemini(404, "NOT_FOUND"), UNKNOWN),
    (
        400,
        gemini(400, "INVALID_ARGUMENT", "Input exceeds the maximum number of tokens allowed"),
        TOO_LONG,
    ),
    (400, gemini(400, "INVALID_ARGUMENT", "Unable to process input image."), BAD_IMAGE),
    (400, gemini(400, "INVALID_ARGUMENT"), BAD_REQUEST),
]
OTHERS = [
    (429, xai("Too many requests."), LIMITED),
    (403, xai("Your team has used all available credits."), NO_CREDIT),
    (429, xai("Your team has used all available credits."), NO_CREDIT),
    (400, xai("Incorrect API key provided."), BAD_KEY),
    (404, xai("The model does not exist."), UNKNOWN),
    (408, router(408), "transient timeout"),
    (429, router(429), LIMITED),
    *((status, router(status), SERVER) for status in (502, 503)),
    *((status, router(status), TIMEOUT) for status in (504, 524)),
    (402, router(402, limit_source="openrouter_in_flight_budget"), LIMITED),
    (402, router(402, limit_source="openrouter_credits"), NO_CREDIT),
    (402, router(402, limit_source="openrouter_key_limit"), NO_CREDIT),
    (429, router(429, "Rate limit exceeded: free-models-per-day"), DAILY),
    (401, router(401), BAD_KEY),
    (400, router(400, error_type="model_not_found"), UNKNOWN),
    (404, router(404, error_type="no_endpoints"), UNKNOWN),
    (404, router(404, error_type="model_deprecated"), UNKNOWN),
    (400, router(400, error_type="context_length_exceeded"), TOO_LONG),
    (404, router(404, "No endpoints found that support image input"), NO_VISION),
    (400, router(400, error_type="invalid_image"), BAD_IMAGE),
    (403, router(403, "Stopped by a guardrail."), FILTERED),
    (403, router(403, reasons=["x"], flagged_input="My credit balance is too low"), FILTERED),
    (400, {"object": "error", "message": "The maximum context length is 4096."}, TOO_LONG),
    (400, {"error": {"code": 400, "type": "exceed_context_size_error"}}, TOO_LONG),
    (500, {"error": {"code": 500, "message": "image input is not supported"}}, NO_VISION),
    (503, {"error": {"code": 503, "message": "Loading model"}}, SERVER),
    (502, b"<html><h1>Bad gateway</h1></html>", SERVER),
    (429, b"", LIMITED),
    (403, b"\xff\xfe", FORBIDDEN),
    (400, b"[" * 30_000, BAD_REQUEST),
]


def sorted_as(failure):
    return f"{failure.kind} {failure.cause}"


@pytest.mark.parametrize(
    ("protocol", "cases"),
    [
        ("openai-responses", OPENAI),
        ("anthropic", ANTHROPIC),
        ("gemini", GEMINI),
        ("openai-chat", OPENAI + ANTHROPIC + GEMINI + OTHERS),  # A gateway passes on any of them.
    ],
)
def test_each_documented_error_is_sorted_into_its_kind(protocol, cases):
    found = [(status, body, sorted_as(read(protocol, body, status))) for status, body, _ in cases]
    assert found == cases


@pytest.mark.parametrize(
    ("protocol", "body", "expected"),
    [
        ("openai-chat", router(502), SERVER),
        ("openai-chat", router(429), LIMITED),
        ("openai-chat", router(402), NO_CREDIT),
        ("openai-chat", {"choices": [{"finish_reason": "error", **router(502)}]}, SERVER),
        ("openai-chat", {"choices": [{"finish_reason": "error", "message": {}}]}, SERVER),
        ("openai-chat", xai("Something broke."), SERVER),
        ("openai-responses", {"status": "failed", "error": {"code": "server_error"}}, SERVER),
        ("openai-responses", {"status": "failed", **openai("rate_limit_exceeded")}, LIMITED),
        ("openai-responses", {"status": "failed", "error": {"code": "invalid_prompt"}}, FILTERED),
        ("openai-responses", {"status": "failed", "error": {"code": "invalid_image"}}, BAD_IMAGE),
        ("openai-responses", {"status": "cancelled", "output": []}, SERVER),
        ("anthropic", anthropic("overloaded_error"), SERVER),
        ("anthropic", {"content": [], "stop_reason": "schema_enforcement_failed"}, SERVER),
        ("gemini", gemini(503, "UNAVAILABLE"), SERVER),
        ("gemini", {"candidates": []}, SERVER),
        ("gemini", {"candidates": [{"finishReason": "MISSING_THOUGHT_SIGNATURE"}]}, BAD_REQUEST),
        ("gemini", {"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]}, FORBIDDEN),
    ],
)
def test_an_error_inside_a_200_is_no_reply(protocol, body, expected):
    assert sorted_as(read(protocol, body)) == expected


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_body_of_another_shape_is_tried_again(protocol):
    for body in (b"", b"<html>", b'{"choices": [', b"null", b"[]", b"{}", b"7", b"[" * 5000):
        assert read(protocol, body).kind == "transient", body


def test_the_message_is_the_providers_own_sentence():
    shapes = (
        openai(None, "Not today."),
        [gemini(400, "INVALID_ARGUMENT", "Not today.")],
        xai("Not today."),
        {"detail": "Not today."},
        b"<p>Not today.</p>",
    )
    assert {read("openai-chat", body, 400).message for body in shapes} == {"HTTP 400: Not today."}


def test_openrouters_message_is_that_of_the_upstream():
    for raw in ("Not today.", '{"error": {"message": "Not today."}}'):
        body = router(400, "Provider returned error", raw=raw, provider_name="Lab")
        assert read("openai-chat", body, 400).message == "HTTP 400: Lab said: Not today."


@pytest.mark.parametrize(
    "words",
    [
        "Why does the log say insufficient_quota?",
        "My credit balance is too low.",
        "Could not process image: explain.",
        "This does not support image input",
        "Invalid API key",
        "She lays 16 eggs per day.",
        "Put some effort in.",
        "The post was\nflagged for moderation.",
    ],
)
@pytest.mark.parametrize(("status", "expected"), [(400, BAD_REQUEST), (429, LIMITED)])
def test_an_error_is_never_classed_by_its_echo_of_the_prompt(words, status, expected):
    prompt = Prompt((Message("user", (IMAGE, Text(words))),))
    body = openai(None, f"Unsupported input: {words!r}")
    assert sorted_as(read("openai-chat", body, status, prompt=prompt)) == expected
    inside_200 = router(status, f"Unsupported input: {words}")
    assert sorted_as(read("openai-chat", inside_200, prompt=prompt)) == expected


def test_an_errors_code_counts_before_its_words_and_whatever_the_prompt_holds():
    body = openai("context_length_exceeded", "Too long: my credit balance is too low")
    assert sorted_as(read("openai-chat", body, 400)) == TOO_LONG
    prompt = Prompt((Message("user", (Text("What is insufficient_quota?"),)),))
    failure = read("openai-chat", openai("insufficient_quota"), 429, prompt=prompt)
    assert sorted_as(failure) == NO_CREDIT


def test_only_an_error_about_an_image_that_was_sent_is_a_bad_image():
    mention = openai("invalid_value", "Blocks must be of type text or image_url.")
    assert sorted_as(read("openai-chat", mention, 400)) == BAD_REQUEST
    unsent = openai(None, "Could not process image")
    assert sorted_as(read("openai-chat", unsent, 400, prompt=QUESTION)) == BAD_REQUEST


CONTEXT = "This model's maximum context length is"


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("This response_format type is unavailable now", "schema_form"),
        ("This model does not support response format `json_schema`", "schema_form"),
        ("The compiled grammar is too large.", "schema_form"),
        ("Schema is too complex for compilation.", "schema_form"),
        ("This model does not support the system role", "`system`"),
        ("System role not supported", "`system`"),
        ("Developer instruction is not enabled for models/gemma", "`system`"),
        ("'messages[0].role' does not support 'system' with this model.", "`system`"),
        ("This model does not support effort level 'xhigh'.", "effort"),
        ("Thinking level MINIMAL is not supported for this model.", "effort"),
        ("Unsupported value: 'reasoning.effort' does not support 'none'", "effort"),
        ("anthropic-workspace-id is required with this key", "header_env"),
        ("`temperature` and `top_p` cannot both be specified for this model.", "params"),
        ("Use 'max_completion_tokens' instead.", "cap_field"),
        (f"{CONTEXT} 4096 tokens. However, you requested 16404 (20, 16384)", "max_output_tokens"),
        (f"'max_tokens' is too large: 16384. {CONTEXT} 16384 tokens", "max_output_tokens"),
        ("max_tokens=16384 cannot be greater than max_model_len=4096", "max_output_tokens"),
        ("max_tokens: 16384 > 8192, which is the maximum allowed", "max_output_tokens"),
        ("Invalid max_tokens value, the valid range is [1, 8192]", "max_output_tokens"),
        ("`max_tokens` must be less than or equal to `8192`", "max_output_tokens"),
    ],
)
def test_a_refusal_that_every_call_will_get_blocks_and_names_the_setting(words, named):
    failure = read("openai-chat", openai(None, words), 400, prompt=QUESTION, params=Params(16_384))
    assert sorted_as(failure) == SETTING
    assert named in presentable(failure, access("")).message.partition("To mend it")[2]


def test_one_prompt_that_leaves_no_room_for_the_cap_fails_alone_and_names_the_cap():
    body = openai(None, f"{CONTEXT} 32768 tokens. You requested 36384 (20000, 16384).")
    failure = read("openai-chat", body, 400, params=Params(16_384))
    assert (sorted_as(failure), "max_output_tokens" in failure.advice) == (TOO_LONG, True)


@pytest.mark.parametrize("status", [504, 524])
def test_a_gateways_timeout_may_have_been_billed_whatever_its_page_says(status):
    failure = read("openai-chat", b"<h1>does not support image input</h1>", status)
    assert (sorted_as(failure), failure.maybe_billed) == ("transient timeout", True)


def test_the_servers_advice_on_retrying_is_followed():
    assert read("anthropic", b"", 400, {"x-should-retry": "true"}).kind == "transient"
    assert read("anthropic", b"", 500, {"x-should-retry": "false"}).kind == "invalid"


def test_a_daily_quota_ends_when_its_message_says_though_no_header_does():
    said = "Rate limit reached on requests per day (RPD): Limit 12. Please try again in 7h12m0.5s."
    until = read("openai-chat", {"error": {"message": said}}, 429).until
    assert until - time.time() == pytest.approx(7 * 3600 + 12 * 60, abs=30)


def test_geminis_daily_quota_lasts_until_midnight_pacific_whatever_delay_it_names():
    before = time.time()
    until = read("gemini", gemini_quota(PER_DAY), 429).until
    assert f"{datetime.fromtimestamp(until, ZoneInfo('America/Los_Angeles')):%T}" == "00:00:00"
    assert before < until < before + 26 * 3600


def test_anthropics_monthly_limit_lasts_until_the_first():
    body = anthropic("rate_limit_error", code="enforced_spend_limit_reached")
    before = time.time()
    until = read("anthropic", body, 429).until
    assert f"{datetime.fromtimestamp(until, UTC):%d %T}" == "01 00:00:00"
    assert before < until < before + 32 * 86400
