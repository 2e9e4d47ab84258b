"""What the catalog has gained displaces nothing that a user had."""

import json

import pytest
from aiohttp import web

from evalq.providers.catalog import Catalog
from evalq.providers.model import Params, Quirks
from evalq.providers.selection import Selector
from tests.support.clouds import AWS_KEYS
from tests.support.providers import QUESTION, answering

NEWER = {
    name: entry
    for name, entry in Catalog.load(None, {}).config.providers.items()
    if entry.since > 1
}
KEYS = {variable: "made-up" for entry in NEWER.values() for variable in entry.key_variables}


def load(tmp_path, text="", **env):
    (tmp_path / "evalq.toml").write_text(text)
    return Catalog.load(tmp_path / "evalq.toml", env)


def names(catalog, pattern):
    selection = Selector(catalog, Params(), False, False, False).select([pattern])
    return [model.name for model in selection.models]


@pytest.mark.parametrize("name", NEWER)
def test_a_users_provider_with_its_own_address_inherits_nothing(tmp_path, name):
    own = f'[providers.{name}]\nprotocol = "openai-chat"\nbase_url = "http://127.0.0.1:1/v1"'
    catalog = load(tmp_path, own, **KEYS, **AWS_KEYS)

    model = catalog.resolve(f"{name}/m", Params())
    access = catalog.access(model)
    assert (model.quirks, model.keyed_quirks, model.price) == (Quirks(), (), None)
    assert (access.url, access.api_key, access.login) == ("http://127.0.0.1:1/v1", None, None)
    assert not [each for each in catalog.config.models if each.startswith(f"{name}/")]


def test_a_short_name_means_the_users_model_before_a_newer_built_in_one(tmp_path):
    lab = '[providers.lab]\nprotocol = "openai-chat"\nbase_url = "http://127.0.0.1:1/v1"\n'
    catalog = load(tmp_path, lab + '[models."lab/gpt-6.2-sol"]\n[models."lab/gpt-oss-120b"]')

    found = [names(catalog, short) for short in ("gpt-6.2-sol", "gpt-oss-120b", "claude-opus-5-6")]
    assert found == [["lab/gpt-6.2-sol"], ["lab/gpt-oss-120b"], ["anthropic/claude-opus-5-6"]]


def test_new_keys_change_neither_the_judge_nor_a_makers_glob(tmp_path):
    before, after = load(tmp_path, OPENAI_API_KEY="a"), load(tmp_path, OPENAI_API_KEY="a", **KEYS)

    assert after.default_judge(False) == before.default_judge(False)
    assert names(after, "openai/*") == names(before, "openai/*")


@pytest.mark.parametrize(
    "name", [name for name, entry in NEWER.items() if entry.base_url and entry.base_url_env]
)
async def test_a_hosted_provider_is_called_with_its_own_key(tmp_path, client, name):
    async def answer(_):
        return web.json_response({"choices": [{"message": {"content": "yes"}}]})

    entry = NEWER[name]
    async with answering(answer) as (url, seen):
        env = KEYS | {entry.base_url_env: url, entry.key_variables[0]: f"key-of-{name}"}
        catalog = load(tmp_path, **env)
        model = catalog.resolve(f"{name}/{entry.trial}", Params())
        reply, _ = await client.send(model, catalog.access(model), QUESTION, {})

    assert reply.text == "yes"
    assert seen[0].headers["Authorization"] == f"Bearer key-of-{name}"
    assert seen[0].target == f"{entry.base_url_suffix}/chat/completions"
    assert entry.trial in json.dumps(seen[0].body)
