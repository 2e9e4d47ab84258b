"""evalq's own output cap is never the reason for a 0."""

import pytest

from evalq.runner.analysis.scoring import score_run
from evalq.workers.store import moves
from tests.support.rig import leftovers
from tests.support.scripted import ScriptedProvider, last_text

DEFAULT, HIGHER = 16_384, 65_536
SUITE = """
items = "questions.csv"
prompt = "{{ prompt }}"
%s
[checks.said]
%s
"""
EXACT, JUDGED = 'grade = "exact"\nexpected = "target"', 'grade = "judge"\nvalue = "It agrees."'
VERDICT = '{"c1": {"reason": "So.", "met": true}}'


class Thinker(ScriptedProvider):
    """Its models are always right, but need 20,000 tokens for question 0."""

    needs, refusal, long_winded = 20_000, None, "m"

    def respond(self, request):
        cap, model = request["max_tokens"], request["model"]
        if cap == HIGHER and self.refusal:
            return self.refusal[0], {"error": {"message": self.refusal[1]}}
        needs = self.needs if model == self.long_winded and "Question 0" in str(request) else 10
        text = "Hm. " * 500 if needs > cap else VERDICT if model == "j" else "yes"
        ending = "length" if needs > cap else "stop"
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": ending}
        usage = {"prompt_tokens": 100, "completion_tokens": min(cap, needs)}
        return 200, {"choices": [choice], "usage": usage}

    @property
    def caps(self):
        return sorted(request["max_tokens"] for request in self.requests)


@pytest.fixture
def thinker(rig):
    server = Thinker()
    rig.evalq.configure(server)
    yield server
    server.close()


def suite(rig, settings="", check=EXACT):
    rig.evalq.questions(2)
    return rig.evalq.write("suite.toml", SUITE % (settings, check)).name


async def row(rig):
    [only] = await score_run(rig.store, rig.latest)
    return only


async def test_a_cut_off_reply_is_asked_for_again_and_both_calls_are_paid_once(rig, thinker):
    status = await rig.run(2)
    cost_usd = (300 + 4 * (10 + DEFAULT + 20_000)) / 1e6

    assert thinker.caps == [DEFAULT, DEFAULT, HIGHER]
    first = await row(rig)
    assert (first.score, first.cost_usd, status.spent_usd) == (1, cost_usd, cost_usd)
    assert (first.notes, first.max_output_tokens) == ([], None)
    for models in ("lab/m", f"run:{rig.latest.name}"):
        assert (await rig.run(2, models)).calls == 0 and await row(rig) == first


async def test_a_reply_that_is_cut_off_twice_is_not_asked_for_a_third_time(rig, thinker):
    thinker.needs = 100_000
    await rig.run(2)
    await rig.resume(rig.latest)

    assert thinker.caps == [DEFAULT, DEFAULT, HIGHER]
    assert (await row(rig)).notes == ["50% truncated although evalq asked for a higher cap"]


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "max_tokens is too large: 65536. This model supports at most 32768"),
        (400, "This model's maximum context length is 32768 tokens. You requested 65536"),
        (422, "No."),
        (413, "Too much."),
        (429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 65536"),
    ],
)
async def test_the_first_reply_stands_if_the_server_refuses(rig, thinker, redis, refusal):
    thinker.refusal = refusal
    status = await rig.run(2)

    assert (status.state, status.failed, leftovers(redis)) == ("done", 0, [])
    assert ((await row(rig)).score, (await row(rig)).cost_usd) == (0.5, status.spent_usd)
    assert (await rig.run(2)).calls == 0
    assert thinker.caps == [DEFAULT, DEFAULT, HIGHER]


async def test_a_fault_in_the_second_ask_gives_no_score_and_resume_asks_only_that(rig, thinker):
    thinker.refusal = (500, "Oops.")
    assert (await rig.run(2, hurry_s=60)).failed == 1
    assert (await row(rig)).outcomes == {"ok": 1}
    thinker.refusal = None

    await rig.resume(rig.latest)

    assert ((await row(rig)).score, thinker.caps.count(DEFAULT)) == (1, 2)


async def test_the_second_ask_reserves_its_own_worst_case(rig, thinker):
    status = await rig.run(1, budget=0.2)

    assert (status.models["lab/m"].cause, thinker.caps) == ("budget", [DEFAULT])
    assert (await rig.resume(rig.latest, budget=0.4)).state == "done"
    assert thinker.caps == [DEFAULT, HIGHER]


async def test_a_call_over_the_users_token_limit_leaves_the_first_reply(rig, thinker):
    rig.evalq.configure(thinker, 'tpm = 60000\nquirks = { tpm_counts = "cap" }')
    status = await rig.run(1, hurry_s=60)

    assert (status.state, status.answered, thinker.caps) == ("done", 1, [DEFAULT])


@pytest.mark.parametrize(
    ("in_suite", "in_settings", "model"),
    [
        (f"max_output_tokens = {DEFAULT}", "", "lab/m"),
        ("", f"params = {{ max_output_tokens = {DEFAULT} }}", "lab/m"),
        ("", "", f"lab/m@max_output_tokens={DEFAULT}"),
    ],
)
async def test_a_cap_that_was_set_is_part_of_the_test(rig, thinker, in_suite, in_settings, model):
    rig.evalq.configure(thinker, in_settings)
    await rig.run(suite(rig, in_suite), model)

    assert thinker.caps == [DEFAULT, DEFAULT]
    assert (await row(rig)).notes == ["50% truncated at max_output_tokens = 16384"]


async def test_a_reply_cut_off_under_a_set_cap_is_completed_once_the_cap_is_the_default(
    rig, thinker
):
    await rig.run(suite(rig, f"max_output_tokens = {DEFAULT}"))
    await moves.move_all(rig.store)
    await rig.run(suite(rig))

    assert (thinker.caps, (await row(rig)).score) == ([DEFAULT, DEFAULT, HIGHER], 1)


@pytest.mark.slow
def test_the_cap_is_named_in_the_terminal_the_report_and_json(evalq):
    server = Thinker()
    evalq.configure(server, "params = { max_output_tokens = 500 }")
    shown = evalq("run", evalq.questions(2), "--models=lab/m").stdout
    server.close()
    evalq("report", "--html=report.html")

    assert "50% truncated at max_output_tokens = 500" in shown
    assert "at max_output_tokens = 500" in (evalq.folder / "report.html").read_text()
    assert evalq.json("report")["leaderboard"][0]["max_output_tokens"] == 500


@pytest.mark.parametrize("long_winded", ["m", "j"])
async def test_a_judged_reading_goes_on_from_the_second_reply(rig, thinker, long_winded):
    thinker.long_winded = long_winded
    await rig.run(suite(rig, check=JUDGED), judge="lab/j")

    assert ((await row(rig)).score, len(thinker.caps), thinker.caps.count(HIGHER)) == (1, 5, 1)
    assert not any("Hm." in last_text(request) for request in thinker.requests)
    assert (await rig.run("suite.toml", judge="lab/j")).calls == 0


async def test_a_conversation_goes_on_from_the_second_reply(rig, thinker):
    await rig.run(suite(rig, 'turns = ["Sure?"]'))

    assert ((await row(rig)).score, thinker.caps.count(HIGHER)) == (1, 2)
    assert "Hm." not in str(thinker.requests)
    assert (await rig.run("suite.toml")).calls == 0
