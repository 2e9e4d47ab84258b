from contextlib import suppress

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from evalq.providers.apps.entry import AppEntry
from evalq.providers.catalog import Catalog
from evalq.providers.config import ModelEntry, ProviderEntry
from evalq.providers.errors import InputError
from evalq.providers.model import Params, Price, Quirks
from evalq.providers.prices import rates
from evalq.providers.selection import Selector
from evalq.workers.job import Run
from evalq.workers.lane import ServedLane
from evalq.workers.steps import Router

LAB = '[providers.lab]\nprotocol = "openai-chat"\nbase_url = "http://127.0.0.1:1/v1"\n'


@pytest.fixture
def load(tmp_path):
    def load(text="", **env):
        (tmp_path / "evalq.toml").write_text(text)
        return Catalog.load(tmp_path / "evalq.toml", env)

    return load


def select(catalog, *patterns, defaults=None, simulate=False):
    return Selector(catalog, defaults or Params(), True, simulate, True).select(patterns)


def test_every_model_of_the_catalog_has_a_price(load):
    catalog = load()

    assert [n for n in catalog.config.models if not rates(catalog.resolve(n, Params()))] == []


def test_all_takes_the_vendors_key_else_openrouters_and_says_what_it_leaves_out(load):
    chosen = select(load(OPENAI_API_KEY="a", OPENROUTER_API_KEY="b"), "all")

    names = {model.name for model in chosen.models}
    assert {"openai/gpt-5.5", "openrouter/anthropic/claude-sonnet-5"} <= names
    assert "openrouter/openai/gpt-5.5" not in names
    assert chosen.left_out["google/gemini-3.7-flash"] == "an alias of google/gemini-3.8-flash"
    assert chosen.left_out["google/gemini-2.5-pro"].startswith("retired")
    assert chosen.left_out["openrouter/qwen/qwen3-coder"].startswith("no vision")
    assert chosen.left_out["xai/grok-4.20-0309-non-reasoning"] == "no API key in XAI_API_KEY"


def test_with_no_key_all_names_the_variables_and_the_demo(load):
    with pytest.raises(InputError, match=r"OPENAI_API_KEY.*make demo"):
        select(load(), "all")


def test_a_simulated_run_has_thirty_models_and_no_real_one(load):
    catalog = load(OPENAI_API_KEY="a")

    assert [model.simulated for model in select(catalog, "all", simulate=True).models] == [
        True
    ] * 30
    with pytest.raises(InputError, match="calls no real model"):
        select(catalog, "openai/gpt-5.5", simulate=True)


def test_a_parameter_that_a_model_refuses_is_dropped_with_a_note(load):
    catalog, cold = load(OPENAI_API_KEY="a"), Params(temperature=0)
    chosen = select(catalog, "gpt-5.4@none", "gpt-5.4@low", defaults=cold)

    assert [model.params.temperature for model in chosen.models] == [0, None]
    assert chosen.notes == ["openai/gpt-5.4@low takes no temperature, so none is sent."]


def test_a_parameter_that_gives_a_400_beside_another_or_on_one_family_is_dropped(load):
    params = Params(temperature=0, top_p=0.5, stop=("END",))
    catalog = load(ANTHROPIC_API_KEY="a", XAI_API_KEY="b")
    claude, grok = select(catalog, "claude-sonnet-4-6", "grok-4.7", defaults=params).models

    assert (claude.params.temperature, claude.params.top_p) == (0, None)
    assert (grok.params.top_p, grok.params.stop) == (0.5, None)


def test_a_models_parameters_win_over_the_suites(load):
    catalog = load(LAB + '[models."lab/hot"]\nid = "m"\nparams = { temperature = 1 }')
    [model] = select(catalog, "lab/hot", defaults=Params(50, temperature=0)).models

    assert (model.id, model.params) == ("m", Params(50, temperature=1))


def test_a_run_cannot_send_a_key_to_another_address(load):
    catalog = load(LAB + 'api_key_env = "LAB_KEY"', LAB_KEY="secret")
    model = catalog.resolve("lab/m", Params())

    assert catalog.access(model).api_key == "secret"
    assert catalog.access(replace(model, base_url="http://127.0.0.1:2/v1")) is None


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("opnai/gpt-5.5", "openai"),
        ("gpt-55", "Did you mean openai/gpt-5.5"),
        ("openai/gpt-5.5@lots", "one of none, minimal"),
        ("openai/gpt-6-astra@none", "it has low, medium"),
        ("openai/gpt-6.2-sol@none", "it has low, medium, high, xhigh, max"),
        ("google/gemini-4-carbon@xhigh", r"it has low, medium, high\)"),
        ("google/gemini-4-neon@minimal", "it has low, medium, high, xhigh"),
        ("google/gemma-4-31b-it@low", "it has none, minimal, high"),
        ("xai/grok-4.7@none", "it has low, medium, high, xhigh"),
        ("anthropic/claude-opus-5", "Set ANTHROPIC_API_KEY"),
        ("nothing-*", "No model matches"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_with_the_next_step(load, name, words):
    with pytest.raises(InputError, match=words):
        select(load(OPENAI_API_KEY="a"), name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LAB + "rmp = 1", r"\[providers.lab\].*rmp.*rpm"),
        (LAB + "rpm = 0", r"\[providers.lab\].*rpm"),
        (LAB + 'api_key_env = "sk-123"', "a variable's name, not the API key"),
        (LAB.replace("/v1", "/v1/chat/completions"), "Leave it off"),
        (LAB.replace("//", "//me:secret@"), "must hold no secret"),
        (LAB.replace("openai-chat", "openai"), "protocol"),
        ('[models."lob/m"]', "there is no provider lob"),
        ("[provider.lab]", "providers"),
        ("[providers.lab", "line 1|end of document"),
    ],
)
def test_a_mistake_in_the_settings_is_named_with_its_place(load, text, words):
    with pytest.raises(InputError, match=rf"(?s)evalq\.toml.*({words})"):
        load(text)


def test_a_version_is_taken_as_it_is_written_although_it_looks_like_a_number(load):
    def versions(written):
        tables = '[models."lab/m"]', '[models.bot]\nurl = "http://127.0.0.1:1"'
        catalog = load(LAB + "".join(f"{table}\nversion = {written}\n" for table in tables))
        return {catalog.resolve("lab/m", Params()).version, catalog.apps.model("bot").version}

    assert [versions(each) for each in ("1.1", "1.10", "2")] == [{"1.1"}, {"1.10"}, {"2"}]


def keys_of(shape, start=""):
    return [start + name for name in shape.__struct_fields__]


NESTED = [*keys_of(Params, "params."), *keys_of(Quirks, "quirks."), *keys_of(Price, "price.")]
TABLES = {
    LAB: keys_of(ProviderEntry) + NESTED,
    LAB + '[models."lab/m"]\n': keys_of(ModelEntry) + NESTED,
    LAB + "[models.bot]\n": keys_of(AppEntry),
    LAB + '[models.bot]\nurl = "http://127.0.0.1:1"\n': keys_of(AppEntry),
}
SETTINGS = [(table, key) for table, keys in TABLES.items() for key in keys]
VALUES = """0 -1 2 1.5 1e400 nan 99999999999999999999 true 2026-01-01 [] [""] [1] {} {a=1} {a=""}
{a=nan} {a=2026-01-01} "" "2" "America" "../a" "{{" "a[" "http://[" "\\u0000" "é"
""".split()  # noqa: SIM905


@given(st.sampled_from(SETTINGS), st.sampled_from(VALUES))
@example((LAB, "quirks.quota_timezone"), '"America"')
def test_any_value_of_any_setting_can_be_served_or_is_refused_in_words(
    tmp_path_factory, setting, value
):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("{}{} = {}".format(*setting, value))
    with suppress(InputError):
        catalog = Catalog.load(path, {})
        [model] = (
            Selector(catalog, Params(), False, False, True)
            .select(["bot" if catalog.apps.has("bot") else "lab/m"])
            .models
        )
        stored = msgspec.json.decode(msgspec.json.encode(Run("r", "s", 0, (model,))), type=Run)
        assert ServedLane.open(Router(stored), 0, catalog.access(stored.models[0])).terms.gates
