"""What responses say of limits, and what a prompt is expected to take from them."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from multidict import CIMultiDict

from evalq.providers.messages import Image, Message, Prompt
from evalq.providers.model import Gauge, Gauges, Quirks
from evalq.providers.protocols import limits
from evalq.providers.tokens import image_problem, input_tokens
from tests.support.providers import model, read
from tests.support.simulator import PROTOCOLS

NOW = 1_800_000_000  # 2027-01-15 08:00:00 UTC


@pytest.fixture(autouse=True)
def _stopped_clock(monkeypatch):
    monkeypatch.setattr(limits, "time", SimpleNamespace(time=lambda: NOW))


def gauges(headers):
    return limits.gauges_in_headers(CIMultiDict(headers))


def test_input_and_output_token_headers_are_each_read_as_what_they_are():
    stated = {"requests": 50, "tokens": 8000, "input-tokens": 30_000, "output-tokens": 8000}
    headers = {}
    for name, limit in stated.items():
        headers[f"anthropic-ratelimit-{name}-limit"] = str(limit)
        headers[f"anthropic-ratelimit-{name}-remaining"] = str(limit // 2)
        headers[f"anthropic-ratelimit-{name}-reset"] = "2027-01-15T08:00:30Z"
    assert gauges(headers) == Gauges(
        requests=Gauge(50, 25, 30),
        input_tokens=Gauge(30_000, 15_000, 30),
        output_tokens=Gauge(8000, 4000, 30),
    )


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        *(("20ms", 0.02), ("1s", 1), ("6m0s", 360), ("1h2m3.5s", 3723.5), ("12", 12)),
        *((str(NOW + 9), 9), ("", None), ("-1", None), ("soon", None), ("25:61", None)),
    ],
)
def test_a_reset_is_read_in_every_form(written, seconds):
    headers = {"X-RateLimit-Limit-Requests": "500", "X-RateLimit-Reset-Requests": written}
    assert gauges(headers) == Gauges(Gauge(500, None, seconds))


def test_the_tighter_of_openais_two_token_limits_counts():
    project = {"x-ratelimit-limit-project-tokens": "100"}
    assert gauges(project).tokens == Gauge(100)
    assert gauges(project | {"x-ratelimit-limit-tokens": "900"}).tokens == Gauge(100)


@pytest.mark.parametrize("placeholder", ["-1", "0", "", "nan", "inf", "many"])
def test_a_placeholder_is_no_limit(placeholder):
    headers = {"x-ratelimit-limit-requests": placeholder, "x-ratelimit-limit-tokens": "10"}
    assert gauges(headers) == Gauges(tokens=Gauge(10))


@pytest.mark.parametrize("requests", ["req-minute", "requests-minute"])
def test_mistrals_and_cerebrass_names_are_read(requests):
    headers = {f"x-ratelimit-limit-{requests}": "720", f"x-ratelimit-remaining-{requests}": "717"}
    headers |= {"x-ratelimit-limit-tokens-minute": "5000", "x-ratelimit-limit-requests-day": "9"}
    assert gauges(headers) == Gauges(Gauge(720, 717), Gauge(5000))


@pytest.mark.parametrize(
    ("remaining", "reset", "told", "daily"),
    [
        ("14370", "2m59.56s", False, True),
        ("14399", "6s", False, True),
        ("14399", "", True, True),
        ("14399", "4ms", False, False),
        ("14000", "30s", False, False),
    ],
)
def test_a_days_requests_are_not_taken_for_a_minutes(remaining, reset, told, daily):
    stated = {"limit-requests": "14400", "remaining-requests": remaining, "reset-requests": reset}
    headers = {f"x-ratelimit-{name}": value for name, value in stated.items()}
    headers["x-ratelimit-limit-tokens"] = "6000"
    found = limits.gauges_in(model(quirks=Quirks(requests_header_is_daily=told)), 200, headers, b"")
    assert (found.requests is None, found.tokens) == (daily, Gauge(6000))


def test_geminis_limits_are_read_from_its_refusal():
    violations = [
        {"quotaId": "GenerateRequestsPerDayPerProjectPerModel", "quotaValue": "250"},
        {"quotaId": "GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "quotaValue": "15"},
        {"quotaId": "GenerateContentInputTokensPerModelPerMinute", "quotaValue": 9000},
    ]
    body = json.dumps({"error": {"details": [{"violations": violations}]}}, indent=1)
    assert limits.gauges_in_refusal(body.encode()) == Gauges(Gauge(15), input_tokens=Gauge(9000))


@pytest.mark.parametrize(
    ("headers", "error", "seconds"),
    [
        ({"Retry-After": "20"}, {}, 20),
        ({"Retry-After": "1.5"}, {}, 1.5),
        ({"Retry-After": "1", "retry-after-ms": "250"}, {}, 0.25),
        ({"Retry-After": "Fri, 15 Jan 2027 08:00:07 GMT"}, {}, 7),
        ({"Retry-After": "Fri, 15 Jan 2027 07:00:00 GMT"}, {}, 0),
        ({"Retry-After": "later"}, {}, None),
        ({"Retry-After": "later"}, {"details": [{"retryDelay": "22.5s"}]}, 22.5),
        ({"X-RateLimit-Reset": f"{NOW + 4}000"}, {}, 4),
        ({}, {"metadata": {"headers": {"X-RateLimit-Reset": f"{NOW + 5}000"}}}, 5),
        ({}, {}, None),
    ],
)
def test_the_wait_that_a_refusal_names_is_read(headers, error, seconds):
    assert read("openai-chat", {"error": error}, 429, headers).retry_after_s == seconds


def png(width, height, size_bytes=50_000):
    return Image("d", "image/png", width, height, size_bytes)


def image_tokens(of_model, image):
    def tokens(*parts):
        return input_tokens(of_model, Prompt((Message("user", parts),)))

    return tokens(image) - tokens()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_image_is_estimated_from_its_dimensions_not_its_bytes(protocol):
    heavy, light = png(1280, 720, 2_000_000), png(1280, 720, 2000)
    assert (
        1000 < image_tokens(model(protocol), heavy) == image_tokens(model(protocol), light) < 1300
    )


@pytest.mark.parametrize(
    ("rule", "side", "tokens"),
    [
        ("openai", 1024, 1229),
        ("openai-small", 4000, 3000),
        ("openai-medium", 4000, 12_000),
        ("anthropic", 280, 100),
        ("anthropic", 4000, 1568),
        ("anthropic-large", 4000, 4784),
        ("gemini", 4000, 1120),
    ],
)
def test_the_estimate_follows_each_vendors_rule(rule, side, tokens):
    assert image_tokens(model(quirks=Quirks(image_rule=rule)), png(side, side)) == tokens


@pytest.mark.parametrize(
    ("rule", "image", "problem"),
    [
        ("gemini", replace(png(9, 9), media_type="image/gif"), "it is image/gif"),
        ("xai", replace(png(9, 9), media_type="image/gif"), "it is image/gif"),
        ("anthropic", png(9, 9, 8_000_000), "8.0 MB, over 7.5 MB"),
        ("anthropic", png(8001, 9), "8001 × 9 pixels"),
        ("openai", png(6000, 6000), "6000 × 6000 pixels"),
    ],
)
def test_an_image_that_a_vendor_would_refuse_is_known_beforehand(rule, image, problem):
    limited = model(quirks=Quirks(image_rule=rule))
    assert problem in image_problem(limited, image)
    assert image_problem(limited, png(3840, 2160)) is None


def test_anthropic_takes_smaller_images_in_a_prompt_with_over_twenty():
    claude, wide = model("anthropic"), png(2001, 9)
    assert image_problem(claude, wide, images_in_prompt=20) is None
    assert "2000 a side" in image_problem(claude, wide, images_in_prompt=21)
    assert image_problem(model(), wide, images_in_prompt=21) is None
