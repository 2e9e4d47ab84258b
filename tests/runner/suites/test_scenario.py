import json
import re
from pathlib import Path

import pytest

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply, ToolCall
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.suites.suite import open_suite
from evalq.workers.scenario import replay

DOCS = Path(__file__).parents[3] / "docs/writing/tools.md"
PRINTER = re.search(r"```toml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
ITEMS = "id,room,cause\nfirst,12,paper_jam\n"


def load(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    suite = open_suite(str(folder), home=folder / "home")
    return suite, [(item, suite.task(item, None, hinted=True)) for item in suite.items()]


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ('tool = "clear"\n', 'tool = "cleer"\n', "tool `cleer`.*mean `clear`"),
        ('when = ["working"]', 'when = ["workng"]', "state `workng`.*mean `working`"),
        ('arguments.tray = "2"\n', 'arguments.try = "2"\n', "parameter `try`"),
        ('decisive = ["jam"]', 'decisive = ["ham"]', "evidence `ham`"),
        ("par = 4", "", "conduct.par is not set"),
        ("par = 4", "par = 2", "solution loses marks for steps"),
        ('arguments.tray = "2" }', 'arguments.tray = "3" }', "one of 1, 2"),
        ("max_turns = 8", "max_turns = 3", "Raise max_turns"),
        ("max_turns = 8", "max_turns = 0", "max_turns"),
        ("max_turns = 8", "max_turn = 8", "unknown setting `max_turn`"),
        ("tools.clear]", "tools.submit]", "made from the suite's fields"),
        ("tools.clear]", 'tools."clear it"]', "tools"),
        ("Ready.", "{{ nope }}", "column `nope`"),
        ("[fields.cause]", '[fields.steps]\nexpected = "cause"', "conduct grade"),
    ],
)
def test_a_faulty_scenario_is_refused_with_its_cause(tmp_path, right, wrong, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, {"suite.toml": PRINTER.replace(right, wrong), "items.csv": ITEMS})


def test_an_items_own_table_is_laid_over_the_suites_and_is_no_template(tmp_path):
    own = {"responses": [{"tool": "look", "result": "{{ mine }}"}]}
    rows = [{"world": own}, {"world": ""}]
    _, cases = load(
        tmp_path,
        {
            "suite.toml": 'items = "i.jsonl"\nprompt = "Go."\nscenario = ["a.toml", "{{ world }}"]',
            "a.toml": 'tools.look = { description = "Look.", result = "-" }\n'
            'responses = [{ tool = "look", result = "{{ 1 + 1 }}" }]',
            "i.jsonl": "\n".join(map(json.dumps, rows)),
        },
    )
    look = [Reply("", tool_calls=(ToolCall("1", "look", "{}"),))]
    results = [replay(task.scenario, look).turns[0].events[0].result for _, task in cases]
    assert results == ["{{ mine }}", "2"]
    assert [tool.name for tool in cases[0][1].prompt.tools] == ["look"]


def test_running_out_of_turns_scores_nothing_and_says_why(tmp_path):
    suite, [(item, task)] = load(tmp_path, {"suite.toml": PRINTER, "items.csv": ITEMS})
    play = replay(task.scenario, [Reply("", tool_calls=(ToolCall("1", "status", "{}"),))] * 8)
    grade = SuiteGrader(suite.spec).grade(item, play.answer, None, play)
    assert (grade.outcome, grade.score, grade.grades["evidence"]) == ("truncated", 0, 0)
    assert "turns" in grade.error


def test_the_documented_suite_runs_and_a_new_weight_buys_nothing(evalq, simulator):
    simulator.put("alder-nano")
    evalq.write("printer/items.csv", ITEMS)
    evalq.write("printer/suite.toml", PRINTER)
    command = ("run", "printer", "--simulate", "--models", "sim/alder-nano")
    assert evalq.json(*command, "--name", "one")["models"]["sim/alder-nano"]["score"] == 1
    shown = evalq("show", "one", "first").stdout
    assert re.search(r"clear .*disruptive, now working\)\n +A crumpled sheet", shown)

    evalq.write("printer/suite.toml", PRINTER.replace("evidence = 1", "evidence = 3"))
    assert evalq.json(*command)["cached"] == 1
    assert simulator.total("requests") == 4
