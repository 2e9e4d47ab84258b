"""`all` within the default budget."""

import pytest

from evalq.providers.catalog import Catalog
from evalq.runner.runs.planning.plan_words import plan_lines

EVERY_KEY = {
    variable: "made-up"
    for entry in Catalog.load(None, {}).config.providers.values()
    for variable in entry.key_variables
}


def dashboard_like(rig):
    """336 questions of the headline suite's size, which need no drawing."""
    fields = "".join(f'[fields.f{number}]\nvalue = "yes"\n' for number in range(7))
    suite = f'items = "{rig.evalq.questions(336)}"\nprompt = "{{{{ prompt }}}}{" word" * 1100}"\n'
    return rig.evalq.write("suite.toml", suite + fields).name


def dear(rig, **usd_a_call):
    """Models whose first estimate is about what is given, and whose bill is far less."""
    tables = [
        f'[models."lab/{name}"]\nprice = {{ input = 0, output = {usd * 5000} }}\n'
        f"params = {{ max_output_tokens = 200 }}\nsuperseded = {str(name == 'old').lower()}\n"
        for name, usd in usd_a_call.items()
    ]
    rig.configure(more="".join(tables))
    for name in usd_a_call:
        rig.simulator.put(name, replies=["yes"])


async def test_all_leaves_out_superseded_then_dear_models_and_a_repeat_is_free(rig):
    dear(rig, cheap=1, old=2, middle=30, dearest=40)

    first = await rig.run(2, "all")
    plan = rig.plan
    again = await rig.run(2, "all")

    assert (first.state, list(first.models)) == ("done", ["lab/cheap", "lab/middle"])
    assert plan.left_out["lab/dearest"] == plan.left_out["lab/old"] == "over the default budget"
    assert any("--budget 180 (BUDGET=180) runs them all" in each for each in plan.warnings)
    assert (list(again.models), again.spent_usd) == (list(first.models), 0)


@pytest.mark.parametrize(
    ("models", "options"), [("all", {"budget": 100}), ("lab/*", {}), ("all,lab/a,lab/b", {})]
)
async def test_a_budget_or_a_model_that_was_asked_for_stands(rig, models, options):
    dear(rig, a=30, b=40)

    await rig.start(2, models, dry_run=True, **options)

    assert len(rig.plan.lanes) == 2
    assert any("over the budget" in each for each in rig.plan.warnings)


async def test_the_plan_names_a_model_with_no_price_once(rig):
    rig.env |= EVERY_KEY
    await rig.start(2, "lab/m,openai/no-such,claude-opus-5-6", dry_run=True, budget=5)

    lines = plan_lines(rig.plan)
    [named] = [it for it in (*lines.values(), *rig.plan.warnings) if "openai/no-such" in it]
    assert "counts each call at the highest price" in named
    assert "--refresh-prices" in lines["Prices"]


async def test_with_every_key_the_headline_command_fits_its_budget_with_the_newest_models(rig):
    rig.env |= EVERY_KEY
    await rig.start(dashboard_like(rig), "all", dry_run=True)

    names = {lane.model.name for lane in rig.plan.lanes}
    assert 50 < rig.plan.estimated_usd < rig.plan.budget_usd == 100
    assert {"anthropic/claude-opus-5-6", "openai/gpt-6.2-sol", "google/gemini-4-carbon"} <= names
