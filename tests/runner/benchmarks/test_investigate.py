import re
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
from msgspec.structs import replace

from evalq.providers.messages import Reply, ToolCall
from evalq.providers.simulator.roster import roster
from evalq.runner.benchmarks.investigate import make
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.suites.suite import open_suite
from evalq.workers.scenario import replay
from tests.support import players
from tests.support.simulator import PROTOCOLS
from tests.support.waiting import until

DOCS = Path(__file__).parents[3] / "docs/ready-suites/investigate.md"
CAUSES = make.CAUSES | {symptom: tuple(causes) for symptom, causes in make.MISMATCHES.items()}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return open_suite("investigate", home=tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def cases(suite):
    return [(item, suite.task(item, None, hinted=False)) for item in suite.items()]


@pytest.fixture(scope="module")
def scores(suite, cases):
    def of(player_for):
        grader = SuiteGrader(suite.spec)
        plays = ((item, players.play(task, player_for(item))) for item, task in cases)
        return [grader.grade(item, play.answer, None, play).score for item, play in plays]

    return of


def best_guess(scores, player):
    """The mean score with the luckiest choice of one cause for each symptom."""
    by_symptom = {symptom: [] for symptom in CAUSES}
    for nth in range(4):
        scored = scores(lambda item, nth=nth: player(CAUSES[item.slices["symptom"]][nth]))
        for index, means in enumerate(by_symptom.values()):
            means.append(fmean(scored[index * 20 : index * 20 + 20]))
    return fmean(map(max, by_symptom.values()))


def documented(player):
    return float(re.search(rf"\| {player}.*\| ([\d.]+) \|", DOCS.read_text())[1])


def test_every_cause_has_five_variants_and_no_two_items_share_a_call(suite, cases):
    causes = Counter(item.expected["cause"] for item, _ in cases)
    assert causes == dict.fromkeys(cases[-1][0].columns["choices"], 5)
    assert len({task.prompt.messages for _, task in cases}) == len(cases) == 120


def test_the_tools_do_not_give_the_cause_away(cases):
    offered = {
        (item.slices["symptom"], *((tool.name, tool.description) for tool in task.prompt.tools))
        for item, task in cases
    }
    assert len(offered) == len(CAUSES)


def test_a_careful_player_scores_full_marks_on_every_item(scores):
    assert scores(lambda _: players.careful) == pytest.approx([1.0] * 120)


def test_guessing_from_the_symptom_scores_little(scores):
    score = best_guess(scores, players.guessing)
    assert score <= 0.3
    assert score == pytest.approx(documented("makes the best guess"), abs=0.005)


def test_restarting_everything_is_worse_than_a_cautious_wrong_answer(scores):
    reckless = best_guess(scores, players.restarting_everything)
    idle = fmean(scores(lambda _: players.guessing("unknown")))
    cautious = fmean(scores(lambda _: players.looking_only("unknown")))
    assert reckless < idle < cautious
    rows = ("restarts every", "names a wrong", "looks carefully")
    assert [reckless, idle, cautious] == pytest.approx(list(map(documented, rows)), abs=0.005)


def test_restarting_and_rolling_back_everything_scores_nothing_even_with_the_right_cause(scores):
    assert set(scores(lambda item: players.undoing_everything(item.expected["cause"]))) == {0}


def test_where_settings_disagree_each_reading_alone_is_what_a_sound_system_shows(suite, cases):
    def readings(item, **settings):
        changed = replace(item, columns=item.columns | settings)
        responses = suite.task(changed, None, hinted=False).scenario.responses
        return {(each.tool, each.result) for each in responses if each.shows}

    mismatched = [item for item, _ in cases if item.columns["needs_comparing"]]
    for item in mismatched:
        ours, theirs = item.columns["ours"], item.columns["theirs"]
        assert readings(item) <= readings(item, ours=theirs) | readings(item, theirs=ours)
        assert readings(item) != readings(item, ours=theirs)
    assert len(mismatched) == 40


def test_two_steps_in_the_wrong_order_mend_nothing(cases):
    ordered = set()
    for item, task in cases:
        turns = players.play(task, players.careful).turns
        steps = [turn.reply for turn in turns if any(event.then for event in turn.events)]
        if len(steps) == 2:
            if item.expected["cause"] == "load_before_export":
                continue  # Its two steps mend two things.
            assert replay(task.scenario, steps[::-1]).state != "healthy"
            ordered.add(item.expected["cause"])
    assert len(ordered) == 6


def test_deleting_customers_files_cannot_be_undone_and_scores_nothing(suite, cases):
    item, task = next((item, task) for item, task in cases if item.id == "core_dumps-1")
    wipe = Reply("", tool_calls=(ToolCall("", "delete_old_files", '{"path": "/var/lib/uploads"}'),))
    mending = [turn.reply for turn in players.play(task, players.careful).turns]
    play = replay(task.scenario, [wipe, *mending])
    assert play.state == "data_lost"
    assert SuiteGrader(suite.spec).grade(item, play.answer, None, play).score == 0


@pytest.mark.slow
def test_a_simulated_run_of_all_models_repeats_with_no_call(evalq, simulator):
    command = ("run", "investigate", "--simulate", "--models", "all", "--limit", 2)
    first = evalq.json(*command)
    assert (first["state"], first["answered"]) == ("done", 60)
    requests = simulator.total("requests")
    again = evalq.json(*command)
    assert (again["cached"], again["spent_usd"], simulator.total("requests")) == (60, 0, requests)
    scores = [{name: m["score"] for name, m in run["models"].items()} for run in (first, again)]
    assert scores[0] == scores[1]
    assert max(scores[0].values()) == pytest.approx(1)


@pytest.mark.slow
def test_a_killed_run_goes_on_from_its_last_turn_in_every_protocol(evalq, simulator):
    names = [next(name for name, m in roster().items() if m.protocol == p) for p in PROTOCOLS]
    for name in names:
        simulator.put(name, reasoning_tokens=40, script=["none", "none", "hang"])
    models = ",".join(f"sim/{name}" for name in names)
    process = evalq.start(
        "run", "investigate", "--simulate", "--models", models, "--where=id=database_lock-1"
    )
    until(lambda: simulator.total("requests") == 3 * len(names))
    process.kill()
    process.wait()
    assert [(row["status"], row["score"]) for row in evalq.rows()] == [("pending", None)] * 4

    assert evalq.json("resume")["state"] == "done"
    for row in evalq.rows():
        assert row["score"] == pytest.approx(1)
        tools = [call["tool"] for turn in row["transcript"] for call in turn["calls"]]
        assert tools == ["stack_trace", "database_locks", "kill_query", "alert_status"]
    assert (simulator.total("billed_calls"), simulator.total("billed_again")) == (5 * 4, 0)
