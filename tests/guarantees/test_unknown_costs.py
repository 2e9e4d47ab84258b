"""A budget that the user sets limits every model, and an unknown cost is never shown as zero."""

import re

import pytest

from evalq.providers.errors import InputError
from evalq.runner.runs.planning.draft import run_name
from evalq.runner.runs.planning.plan_words import plan_lines
from evalq.runner.runs.state.progress import headline

JUDGED = """
items = "questions.csv"
prompt = "{{ prompt }}"
[checks.said]
grade = "judge"
value = "It agrees."
"""


@pytest.fixture(autouse=True)
def configure(rig, simulator):
    """`lab/m` has a price and `odd/m` has none. OpenAI's address is the simulator's."""

    def configure(price=""):
        odd = f'[providers.odd]\nprotocol = "openai-chat"\nbase_url = "{simulator.url}/v1"\n'
        local = f'[providers.ollama]\nbase_url = "{simulator.url}/v1"\n'
        rig.configure(more=f'{local}{odd}{price}\n[models."odd/m"]\n[models."lab/m"]\n')

    configure()
    rig.evalq.questions(3)
    rig.evalq.write("judged.toml", JUDGED)
    rig.env |= {"OPENAI_BASE_URL": f"{simulator.url}/v1", "OPENAI_API_KEY": "made-up"}
    simulator.put("m")
    simulator.put("too-new", usage={"input": 1000, "visible": 1000})
    return configure


@pytest.mark.parametrize("budget", [0, 0.01, 100])
@pytest.mark.parametrize("role", [{"models": "lab/m,odd/m"}, {"judge": "odd/m"}])
async def test_a_budget_refuses_a_model_or_judge_with_no_price(rig, simulator, budget, role):
    with pytest.raises(InputError, match=r"cannot limit odd/m.*price ="):
        await rig.start("judged.toml", budget=budget, **{"judge": "lab/m"} | role)

    assert not simulator.total("requests")


async def test_every_command_with_a_budget_refuses_a_model_with_no_price(rig, simulator):
    await rig.run("questions.csv", "lab/m,odd/m", name="both")
    rig.evalq.write("answers.csv", "model,item,reply\na,q0,yes\na,q1,yes\na,q2,yes\n")
    asked = simulator.total("requests")

    for command in (
        "pick questions.csv --models=lab/m,odd/m --best",
        "grade judged.toml answers.csv --judge=odd/m",
        "duel both --judge=odd/m",
        "run questions.csv --models=run:both --repeats=2",
    ):
        assert "cannot limit odd/m" in rig.evalq.error(*command.split(), "--budget=5")
    assert simulator.total("requests") == asked
    assert (await rig.run("questions.csv", "run:both", budget=0)).state == "done"


async def test_a_resume_with_a_budget_needs_a_price_and_then_keeps_to_it(rig, simulator, configure):
    await rig.start(40, "odd/m", name="r")
    assert "cannot limit odd/m" in rig.evalq.error("resume", "--budget=0.1")

    configure("price = { input = 1, output = 4 }")
    simulator.put("m", usage={"input": 10, "visible": 2500})
    resumed = rig.evalq.json("resume", "--budget=0.1", status=3)

    assert 0 < resumed["spent_usd"] == simulator.total("cost_nanousd") / 1e9 <= 0.1


@pytest.mark.parametrize("pattern", ["all", "*/m"])
async def test_all_and_globs_leave_out_a_model_with_no_price_and_say_so(rig, pattern):
    del rig.env["OPENAI_API_KEY"]
    await rig.start(3, pattern, budget=1, dry_run=True)
    assert [model.name for model in rig.plan.run.models] == ["lab/m"]
    assert "no price" in rig.plan.left_out["odd/m"]

    await rig.start(3, pattern, dry_run=True)
    assert "odd/m" in [model.name for model in rig.plan.run.models]


async def test_a_local_server_needs_no_budget(rig):
    status = await rig.run(3, "ollama/m", budget=0)

    assert (status.state, status.spent_usd) == ("done", 0)


async def test_a_hosted_model_too_new_for_a_price_is_held_at_its_providers_highest(rig, simulator):
    rig.evalq.questions(40)
    suite = (
        JUDGED.partition("[checks")[0]
        + 'max_output_tokens = 1000\n[checks.target]\ngrade = "exact"'
    )
    status = await rig.run(rig.evalq.write("short.toml", suite).name, "openai/too-new", budget=5)

    # OpenAI's dearest model asks $150 and $600 a million, so each call counts as $0.75.
    assert (status.models["openai/too-new"].cause, simulator.total("requests")) == ("budget", 6)
    assert (status.spent_usd, status.unconfirmed_usd) == (None, 4.5)
    assert "highest price" in " ".join(rig.plan.warnings)


async def test_the_default_budget_holds_a_new_model_only_at_its_vendors_own_address(rig):
    assert (await rig.run(3, "openai/too-new")).unconfirmed_usd == 0
    assert "cannot limit" in " ".join(rig.plan.warnings)

    del rig.env["OPENAI_BASE_URL"]
    await rig.start(3, "openai/too-new", dry_run=True)
    assert "highest price" in " ".join(rig.plan.warnings)


async def test_what_a_run_spent_is_only_a_floor_when_its_judge_has_no_price(rig):
    status = await rig.run("judged.toml", judge="odd/m")

    assert "not counting 1 model with no price" in plan_lines(rig.plan)["Estimate"]
    assert "at least $" in headline(status) and "3 calls of unknown cost" in headline(status)
    assert status.judges["odd/m"].spent_usd is None


async def test_a_call_with_no_price_that_was_cut_is_of_unknown_cost(rig, simulator):
    simulator.put("m", faults={"cut": 1})

    status = await rig.run(1, "odd/m", hurry_s=60)

    assert status.spent_usd is None
    assert "$0.00" not in headline(status)


def test_runs_that_start_in_the_same_minute_get_names_of_their_own():
    assert len({run_name(None, "suite") for _ in range(2000)}) == 2000


async def test_the_budget_that_the_plan_advises_finishes_a_model_too_new_for_a_price(rig):
    await rig.start(10, "openai/too-new", budget=1, dry_run=True)
    [advised] = re.findall(r"--budget ([\d.]+) should cover", " ".join(rig.plan.warnings))

    assert (await rig.run(10, "openai/too-new", budget=float(advised))).state == "done"
