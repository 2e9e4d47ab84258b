"""`doctor`, against a server that has each of a first day's faults."""

import json
import re

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from evalq.runner.settings import Settings
from evalq.runner.usecases.doctor import diagnose

LISTED = [
    "sound",
    "blind",
    "strict",
    "small",
    "deaf",
    "flaky",
    "routed",
    "new-1",
    "text-embedding-3",
]


def refusal(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


class Lab:
    def __init__(self):
        self.calls = []

    async def models(self, request):
        return web.json_response({"data": [{"id": name} for name in LISTED]})

    async def chat(self, request):
        body = await request.json()
        name, typed = body["model"], "response_format" in body
        image = "image_url" in json.dumps(body)
        self.calls.append(name)
        if request.headers.get("Authorization") != "Bearer good":
            return refusal(401, "Incorrect API key provided")
        if name not in (*LISTED, "other"):
            return refusal(404, f"The model {name} does not exist")
        if name == "blind" and image:
            return refusal(500, "image input is not supported")
        if name == "strict" and typed:
            return refusal(400, "This response_format type is unavailable now")
        if name == "routed" and typed:
            return refusal(404, "No endpoints found that can handle the requested parameters")
        if name == "small" and body["max_tokens"] > 4096:
            return refusal(400, "max_tokens=16384 cannot be greater than max_model_len=4096")
        if name == "flaky" and typed:
            return refusal(503, "Loading model")
        text = "5" if name == "deaf" else '{"answer": 5}' if typed else "Yellow."
        reply = {
            "model": "sound" if name == "other" else name,
            "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }
        return web.json_response(reply, headers={"x-ratelimit-limit-requests": "60"})


@pytest.fixture
async def lab(tmp_path, redis_url):
    served, app = Lab(), web.Application()
    app.router.add_get("/v1/models", served.models)
    app.router.add_post("/v1/chat/completions", served.chat)
    async with TestServer(app, host="127.0.0.1") as server:

        def doctor(*models, more="price = { input = 1, output = 4 }", suite=None, **env):
            (config := tmp_path / "doctor.toml").write_text(
                '[providers.lab]\nprotocol = "openai-chat"\napi_key_env = "LAB_KEY"\n'
                f'base_url = "http://127.0.0.1:{server.port}/v1"\n{more}'
            )
            usual = {"EVALQ_CONFIG": str(config), "EVALQ_HOME": str(tmp_path), "LAB_KEY": "good"}
            return diagnose(Settings(usual | {"EVALQ_REDIS_URL": redis_url} | env), models, suite)

        served.doctor = doctor
        yield served


@pytest.mark.parametrize(
    ("name", "ok", "vision", "schema", "words"),
    [
        ("sound", True, True, True, ""),
        ("blind", True, False, True, "To mend it, set vision = false"),
        ("strict", True, True, False, "a run will put it in the prompt"),
        ("routed", True, True, False, "A schema is refused"),
        ("deaf", True, False, False, "may drop images"),
        ("flaky", True, None, None, "a run would retry"),
        ("other", True, True, True, "sound answered in its place"),
        ("small", False, None, None, "lower `max_output_tokens`"),
        ("suond", False, None, None, "correct the model's id.* lab has sound"),
    ],
)
async def test_two_calls_tell_what_a_model_can_do_and_what_mends_it(
    lab, name, ok, vision, schema, words
):
    diagnosis = await lab.doctor(f"lab/{name}")

    found = diagnosis.models[f"lab/{name}"]
    assert (diagnosis.ok, found.ok, found.vision, found.schema) == (ok, ok, vision, schema)
    said = found.reason or " ".join(found.notes)
    assert re.search(words, said) if words else not said
    refused = name in ("strict", "routed")  # Their schema, which costs nothing.
    assert found.calls == len(lab.calls) - refused <= 2


async def test_it_gives_limits_prices_its_own_cost_and_the_models_that_the_catalog_lacks(lab):
    priced = "".join(f'[models."lab/{name}"]\n' for name in LISTED[:7])
    found = await lab.doctor("lab/sound", more="price = { input = 1, output = 4 }\n" + priced)
    unpriced = await lab.doctor("lab/sound", more="")

    assert found.models["lab/sound"].limits == {"requests": 60}
    assert found.spent_usd == pytest.approx(2 * 140e-6)
    assert found.not_in_catalog == {"lab": ["new-1"]}
    assert "no budget limits it" in unpriced.models["lab/sound"].notes[0]


async def test_a_key_that_is_wrong_or_missing_is_named(lab):
    wrong, missing = [await lab.doctor("lab/sound", LAB_KEY=key) for key in ("bad", "")]

    assert "(from LAB_KEY). To mend it, set a valid API key" in wrong.models["lab/sound"].reason
    assert "set LAB_KEY" in missing.models["lab/sound"].reason
    assert (wrong.ok, missing.ok, len(lab.calls)) == (False, False, 1)


async def test_unasked_it_checks_the_users_models_or_else_one_that_the_server_lists(lab):
    assert list((await lab.doctor()).models) == ["lab/sound"]
    assert list((await lab.doctor(more='[models."lab/blind"]')).models) == ["lab/blind"]


async def test_a_key_with_no_address_does_not_stop_the_other_checks(lab):
    found = await lab.doctor(AZURE_OPENAI_API_KEY="made-up")

    assert list(found.models) == ["lab/sound"]
    assert "Set AZURE_OPENAI_ENDPOINT" in found.notes[0]


async def test_a_redis_that_is_away_or_full_fails_it_and_models_are_still_checked(
    lab, redis, unused_tcp_port
):
    away = await lab.doctor("lab/sound", EVALQ_REDIS_URL=f"redis://127.0.0.1:{unused_tcp_port}")
    redis.config_set("maxmemory", 1)
    try:
        full = await lab.doctor("lab/sound")
    finally:
        redis.config_set("maxmemory", 0)

    assert (away.ok, full.ok, away.models["lab/sound"].ok) == (False, False, True)
    assert "Check EVALQ_REDIS_URL" in away.redis.reason
    assert "evalq cache prune" in full.redis.reason


async def test_a_suite_is_timed_by_the_limit_that_was_announced(lab, evalq):
    suite = str(evalq.folder / evalq.questions(360))

    found = await lab.doctor("lab/sound", "lab/suond", suite=suite)

    assert (found.suite.readings, found.suite.least_s) == (360, 300)
    assert found.suite.held_by == "lab/sound: 60 requests a minute"
    assert found.suite.estimated_usd > 0
    assert "leave out lab/suond" in found.notes[0]
    assert len(lab.calls) == 4


def test_the_command_exits_3_if_a_model_cannot_be_used(evalq, simulator):
    simulator.put("m", replies=['{"answer": 5}'])
    good = evalq.json("doctor", "--models", "lab/m,sim/alder-nano")
    bad = evalq("doctor", "--models", "lab/m,openai/gpt-5.5", status=3)

    assert good["models"]["lab/m"].items() >= {"ok": True, "reason": None}.items()
    assert good["models"]["sim/alder-nano"]["vision"] is True
    assert "set OPENAI_API_KEY" in bad.stdout
    # This Redis is shared, so its workers may have the API key.
    assert "1 of 1 model can be used" in bad.stdout
    assert "1 other model could not be checked" in bad.stdout
