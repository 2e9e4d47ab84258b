"""A mistake gets a message that names it, and a suggestion only where one helps."""

import pytest
from cyclopts import CycloptsError
from markdown_it import MarkdownIt
from rich.console import Console

from evalq.providers.toml_files import nearest
from evalq.runner.cli.main import build_app
from evalq.runner.cli.output import wrapped
from evalq.runner.cli.usage import usage_message
from evalq.runner.grading.graders import BUILT_IN
from evalq.runner.report.markdown import _warning


@pytest.mark.parametrize(
    ("wrong", "known", "meant"),
    [
        ("--tag", ["--margin", "--name"], None),
        ("user", ["cluster", "system"], None),
        ("rouge", BUILT_IN, None),
        ("numbr", BUILT_IN, "number"),
        ("Bool", BUILT_IN, "boolean"),
        ("rnu", ["runs", "run"], "run"),
        ("--modles", ["--margin", "--models"], "--models"),
        ("max_tokens", ["max_turns", "max_output_tokens"], "max_output_tokens"),
    ],
)
def test_only_a_near_miss_is_suggested(wrong, known, meant):
    assert nearest(wrong, known) == meant


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("run q.csv", "`evalq run` needs --models. See `evalq run --help`."),
        ("run q.csv --models", "--models needs a value."),
        ("run q.csv -M a", "`evalq run` has no option -M. See"),
        ("run q.csv --model a", "has no option --model. Did you mean --models?"),
        ("run q.csv -m a --limt=3", "has no option --limt. Did you mean --limit?"),
        ("report --tag a", "`evalq report` has no option --tag. See"),
        ("run q.csv -m a b", "too many arguments: b. Put quotes"),
        ("ask -m a -5+3?", "goes last, after `--`: -- '-5+3?'."),
        ("compare a b c", "too many arguments: c. It takes two runs."),
        ("cache prun", "`evalq cache` has no command prun. Did you mean prune?"),
    ],
)
def test_a_wrong_command_line_is_explained(typed, said):
    app = build_app()
    with pytest.raises(CycloptsError) as refusal:
        app.parse_args(typed.split(), print_error=False, exit_on_error=False)

    assert said in usage_message(app, refusal.value)


def test_markdown_shows_a_command_as_code_and_a_reply_as_text():
    html = MarkdownIt().render(_warning("It said “`<b>` *a*”. Run `evalq show <run> --failed`."))

    assert "“`&lt;b&gt;` *a*”. Run <code>evalq show &lt;run&gt; --failed</code>." in html


def test_a_missing_api_key_is_reported_before_redis_is_set_up(private_evalq):
    said = private_evalq.error("run", private_evalq.questions(1), "--models=openai/gpt-5.5")

    assert "OPENAI_API_KEY" in said
    assert not (private_evalq.home / "redis").exists()


def test_a_runs_name_is_printed_once(evalq, simulator):
    simulator.put("m", replies=["yes"])

    said = evalq("run", evalq.questions(1), "--models=lab/m", "--name=only-once")

    assert (said.stdout + said.stderr).count("only-once") == 1


def test_a_terminal_gets_a_message_in_whole_words_and_commands_and_a_log_gets_one_line():
    text = "It is paused. Run `evalq resume first --budget 2` to finish it."

    assert wrapped(text, Console(force_terminal=True, width=40), "Error: ").splitlines() == [
        "Error: It is paused. Run",
        "       `evalq resume first --budget 2`",
        "       to finish it.",
    ]
    assert wrapped(text, Console(force_terminal=False, width=40), "Error: ") == f"Error: {text}"
