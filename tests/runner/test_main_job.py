import pytest


def test_thirty_simulated_models_answer_everything_for_what_the_books_say(evalq, simulator):
    asked = ("run", "dashboard", "--models=all", "--simulate", "--limit=7")

    first = evalq.json(*asked)
    requests = simulator.total("requests")
    repeat = evalq.json(*asked)

    assert (first["state"], first["answered"], len(first["models"])) == ("done", 210, 30)
    assert round(first["spent_usd"] * 1e9) == simulator.total("cost_nanousd") > 0
    assert (repeat["cached"], repeat["spent_usd"]) == (210, 0)
    assert simulator.total("requests") == requests


def test_completion_knows_the_commands_and_their_flags(evalq):
    script = evalq("completion", "bash").stdout

    assert "enqueue" in script
    assert "--fail-under" in script


@pytest.mark.slow
def test_text_survives_an_ascii_locale(evalq):
    evalq.write("a.csv", "prompt,target\nCafé?,oui ✓\n")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    evalq("run", "a.csv", "--models=sim/alder-nano", "--name=a", **ascii_only)
    evalq("report", "--html=a.html", **ascii_only)

    assert "Café?" in evalq("show", "a", "1", **ascii_only).stdout
