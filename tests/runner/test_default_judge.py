"""A judge that evalq chooses never marks its own replies."""

import pytest

from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.model import Params

SUITE = 'items = "questions.csv"\nprompt = "{{ prompt }}"\ncriteria = [{ judge = "It is kind." }]'
MODELS = '[models."lab/a"]\n[models."lab/b"]\n'


@pytest.fixture
def suite(rig):
    rig.evalq.questions(2)
    return rig.evalq.write("suite.toml", SUITE).name


@pytest.mark.parametrize(
    ("variables", "tested", "judge"),
    [
        (["ANTHROPIC"], "anthropic/claude-opus-5", "anthropic/claude-sonnet-5"),
        (["ANTHROPIC"], "anthropic/claude-sonnet-5", "anthropic/claude-sonnet-5-6"),
        (["ANTHROPIC", "OPENAI"], "openrouter/anthropic/claude-sonnet-5", "openai/gpt-5.6-terra"),
        (
            ["GEMINI"],
            "google/gemini-3.7-flash",
            "google/gemini-3.6-flash",
        ),  # An alias of the first.
    ],
)
def test_another_judge_stands_in_for_one_that_is_tested(variables, tested, judge):
    catalog = Catalog.load(None, {f"{name}_API_KEY": "made-up" for name in variables})

    assert catalog.default_judge(False, [catalog.resolve(tested, Params())]) == judge


async def test_with_no_other_judge_a_model_judges_itself_only_if_it_is_named(rig, suite):
    rig.configure('judge = "a"')

    with pytest.raises(InputError, match="allow it with --judge lab/a"):
        await rig.start(suite, "lab/a@temperature=0,lab/b")
    assert (await rig.start(suite, "lab/a", judge="lab/a")).run.judge.name == "lab/a"


@pytest.mark.parametrize("pattern", ["all", "lab/*"])
async def test_a_pattern_leaves_the_default_judge_out(rig, suite, pattern):
    rig.configure('judge = "a"', more=MODELS)

    stored = await rig.start(suite, pattern)

    assert ([it.name for it in stored.run.models], stored.run.judge.name) == (["lab/b"], "lab/a")
    assert rig.plan.left_out["lab/a"].startswith("the judge")
    assert (await rig.status(stored)).pending == 2
