import asyncio
import re
import shutil
import socket
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

import evalq
from evalq.providers.catalog import Catalog
from evalq.runner.local.simulator import AccessFinder
from evalq.runner.settings import Settings
from tests.support.http import fetch

SUM = {"prompt": "{{ q }}", "checks": {"a": {"grade": "number"}}}
ITEMS = [{"id": "one", "q": "2 + 2?", "a": 4}, {"id": "two", "q": "1 + 3?", "a": 4}]
EXAMPLES = Path(__file__).parents[3] / "examples"
TRICKY = 'a "b" {{ 7*7 }} &c=/../#? %41 $(id) é\r\nX-Evil: 1'


def run(models, suite=SUM, items=ITEMS, **options):
    return evalq.run(suite, models, items=items, progress=False, **options)


def bot(service, more='reply = "data.answer"'):
    return f'[models.bot]\nurl = "{service.url}/ask"\n{more}\n'


def errors(found):
    return {row["item"]: row["error"] for row in found.rows() if row["status"] == "failed"}


def test_every_kind_of_app_stands_beside_a_model_and_is_not_given_the_key(user, service, lab):
    lab.models["m"] = lambda _: "5"
    user.write("app.py", "def answer(question, **rest):\n    return {'reply': 4, 'rest': rest}\n")
    user.write(
        "bot.py", "import json, sys\nprint(json.dumps({'reply': '4', 'got': json.load(sys.stdin)}))"
    )
    user.settings(bot(service) + f'[models.cmd]\ncommand = ["{sys.executable}", "bot.py"]')

    async def passed(messages):
        return {"reply": "4", "cost_usd": 0.25, "asked": messages}

    found = run(["bot", "cmd", "app.py:answer", passed, "lab/m"])

    assert found.scores == {"bot": 1, "cmd": 1, "app.py:answer": 1, "passed": 1, "lab/m": 0}
    rows = {row["model"]: row for row in found.rows(where="id=one")}
    given = {"prompt": "2 + 2?", "messages": [{"role": "user", "content": "2 + 2?"}]}
    assert given in [heard.body for heard in service.heard]
    assert rows["cmd"]["extra"] == {"got": given}
    assert rows["app.py:answer"]["extra"] == {"rest": {}}
    assert (rows["passed"]["extra"], rows["passed"]["cost_usd"]) == (
        {"asked": given["messages"]},
        0.25,
    )
    assert len(found.report()["leaderboard"]) == 5


def test_items_with_one_prompt_are_asked_apart_by_an_app_that_takes_the_item():
    items = [{"q": "Which?", "a": number} for number in range(3)]
    assert run(lambda item: item["a"], items=items).scores == {"lambda": 1}


def test_an_items_text_stays_text_in_a_url_a_header_and_a_body(user, service):
    user.settings(
        f'[models.bot]\nurl = "{service.url}/{{{{ prompt }}}}/ask?q={{{{ prompt }}}}&n=1"\n'
        'headers = { X-Asked = "{{ item.q }}" }\n'
        'body = { q = "Q: {{ prompt }}", all = "{{ messages }}", n = "{{ item.a }}" }\n'
        'reply = "data.answer"'
    )
    found = run("bot", items=[{"q": TRICKY, "a": 4}, {"q": "..", "a": 4}])

    [heard] = service.heard
    address = urlsplit(heard.path)
    assert list(map(unquote, address.path.split("/"))) == ["", TRICKY, "ask"]
    assert parse_qs(address.query) == {"q": [TRICKY], "n": ["1"]}
    assert heard.headers["X-Asked"].endswith("%0D%0AX-Evil: 1") and "X-Evil" not in heard.headers
    assert heard.body == {"q": f"Q: {TRICKY}", "all": [{"role": "user", "content": TRICKY}], "n": 4}
    assert "cannot stand in a URL's path" in errors(found)["2"]


def test_only_a_version_lets_a_run_reuse_an_apps_responses(user, service, capsys, monkeypatch):
    def calls(more, models="bot", **options):
        user.settings(bot(service, more))
        before, found = len(service.heard), run(models, **options)
        return len(service.heard) - before, found.scores["bot"], found

    *first, earlier = calls('reply = "data.answer"')
    assert first == [2, 1]
    assert calls('reply = "data.answer"', f"run:{earlier.name}")[:2] == (0, 1)
    assert calls('reply = "data.other"', f"run:{earlier.name}")[:2] == (0, 0)
    assert calls('reply = "data.answer"')[:2] == (2, 1)
    *wrong, failed = calls('version = "1"\nreply = "data.anser"')
    assert wrong == [2, None] and "nothing at `data.anser`" in errors(failed)["one"]
    assert calls('version = "1"\nreply = "data.anser"')[:2] == (0, None)
    assert calls('version = "1"\nreply = "data.other"')[:2] == (0, 0)
    assert "on cached replies alone" not in capsys.readouterr().err
    assert calls('version = "1"\nreply = "data.answer"', fail_under=0.1)[:2] == (0, 1)
    assert "bot passed on cached replies alone" in capsys.readouterr().err
    with pytest.raises(evalq.InputError, match="SHA, which is not set"):
        calls('version_env = "SHA"')
    monkeypatch.setenv("SHA", "abc")
    assert calls('version_env = "SHA"\nreply = "data.answer"', fail_under=0.1)[:2] == (2, 1)
    assert "on cached replies alone" not in capsys.readouterr().err


def test_a_paid_response_with_no_reply_is_not_called_saved_by_each_resume(user):
    user.write("app.py", "def answer(question):\n    return {'other': 4, 'cost_usd': 0.25}\n")
    user.settings('[models.bot]\npython = "app.py:answer"\nversion = "1"\nreply = "text"')
    first = run("bot")

    status = evalq.resume(first, progress=False).status

    assert (status["failed"], status["spent_usd"], status["saved_usd"]) == (2, 0.5, 0)


@pytest.mark.parametrize("said", [{"other": 4}, {"error": "no index"}])
@pytest.mark.parametrize(
    "bill", [{"cost_usd": 0.25}, {"usage": {"input_tokens": 250_000, "output_tokens": 0}}]
)
def test_what_a_failed_response_cost_is_booked(user, service, said, bill):
    service.answer = lambda _: (200, said | bill)
    price = "price = { input = 1, output = 1 }" if "usage" in bill else ""
    user.settings(f'[models.bot]\nurl = "{service.url}"\nreply = "text"\n{price}')

    status = run("bot").status

    assert (status["failed"], status["spent_usd"]) == (2, 0.5)


def test_a_servers_version_joins_its_keys_and_a_stale_gate_says_so(user, lab):
    lab.models["m"] = lambda _: "4"
    first, second = run("lab/m"), run("lab/m")
    [note] = evalq.compare(first, second, fail_on_regression=True)["gate_notes"][-1:]
    assert "lab/m passed on cached replies alone" in note and len(lab.requests) == 2

    user.settings('[models."lab/m"]\nversion = 2')
    run(f"run:{first.name}")
    assert len(lab.requests) == 2
    run("lab/m")
    assert len(lab.requests) == 4


def test_a_url_is_retried_and_slowed_as_a_provider_is_and_its_key_is_hidden(
    user, service, monkeypatch
):
    monkeypatch.setenv("BOT_KEY", "made-up-key")
    answers = {
        "2 + 2?": [(429, "slow down"), (503, "busy"), "4"],
        "1 + 3?": [(422, "made-up-key?")],
    }
    service.answer = lambda heard: answers[heard.body["prompt"]].pop(0)
    user.settings(bot(service, 'api_key_env = "BOT_KEY"'))

    one, two = run("bot").rows()

    assert (one["score"], one["attempts"], two["error"]) == (1, 2, "HTTP 422: [hidden]?")
    assert service.heard[0].headers["Authorization"] == "Bearer made-up-key"


@pytest.mark.slow
def test_what_a_function_does_wrong_fails_only_its_own_reading(user):
    user.write("helper.py", "def divide():\n    return 1 / 0\n")
    user.write(
        "app.py",
        """import asyncio, os, sys, time, helper
async def answer(prompt):
    await asyncio.sleep(0.05)
    print("noise")
    match prompt:
        case "raises": helper.divide()
        case "exits": sys.exit(7)
        case "crashes": os._exit(9)
        case "blocks": time.sleep(600)
        case "waits": await asyncio.sleep(600)
        case "none": return None
        case "keyless": return {"answer": "4"}
    return "4"
""",
    )
    user.settings('[models.bot]\npython = "app.py:answer"\ntimeout_s = 2')
    said = {
        "raises": "ZeroDivisionError in helper.py, line 2",
        "exits": "SystemExit in app.py",
        "crashes": "exited with status 9",
        "blocks": "no reply in 2 s",
        "waits": "no reply in 2 s",
        "none": "returned None",
        "keyless": "its keys are answer",
    }
    found = run("bot", items=[{"id": name, "q": name, "a": 4} for name in (*said, *"abcdef")])

    failed = errors(found)
    assert found.scores == {"bot": None} and failed.keys() == said.keys()
    assert [name for name, words in said.items() if words not in failed[name]] == []
    assert re.search(r"Traceback.*line 6, in answer.*in divide", failed["raises"], re.S)


def test_a_command_that_fails_or_hangs_gives_no_score(user):
    user.write(
        "bot.sh", "read asked\ncase $asked in *2*) echo 4; echo broke >&2; exit 3;; esac\nsleep 600"
    )
    user.settings('[models.cmd]\ncommand = ["sh", "bot.sh"]\ntimeout_s = 1')
    failed = errors(run("cmd"))
    assert failed["one"].startswith("the command exited with status 3: broke")
    assert "no reply in 1 s" in failed["two"]


def test_a_passed_function_that_hangs_is_left_behind_and_resume_asks_only_for_that():
    asked, mended = [], threading.Event()

    def answer(prompt):
        asked.append(prompt)
        if prompt == "1 + 3?":
            mended.wait()
        return "4"

    found = run(evalq.app(answer, name="bot", timeout_s=1))
    assert list(errors(found)) == ["two"]
    mended.set()
    assert evalq.resume(found, progress=False).scores == {"bot": 1}
    assert Counter(asked) == {"2 + 2?": 1, "1 + 3?": 2}


async def test_arun_calls_an_async_function_on_the_callers_loop():
    loop = asyncio.get_running_loop()

    async def answer(prompt):
        return 4 if asyncio.get_running_loop() is loop else 0

    assert (await evalq.arun(SUM, answer, items=ITEMS)).scores == {"answer": 1}


def test_an_apps_own_costs_are_held_to_the_budget():
    items = [{"q": str(number), "a": 4} for number in range(20)]

    async def answer(prompt):
        await asyncio.sleep(0.1)  # Others could leave before the first bill.
        return {"reply": "4", "cost_usd": 1}

    found = run(answer, items=items, budget=3)
    assert (found.state, found.spent_usd) == ("paused", 3)


@pytest.mark.slow
def test_after_a_kill_only_the_calls_in_flight_are_repeated(user):
    user.write(
        "app.py",
        """import os, sys, time
def answer(prompt):
    with open("asked", "a") as log:
        log.write(prompt + "\\n")
    if prompt == "Question 20?" and not os.path.exists("killed"):
        print("stuck", file=sys.stderr)
        time.sleep(600)
    return "yes"
""",
    )
    user.settings('[models.bot]\npython = "app.py:answer"\nconcurrency = 1')
    process = user.start("run", user.questions(40), "--models=bot")
    user.hear(process, "stuck")
    process.kill()
    process.communicate()  # It ends only once the app's process has let go of stderr.
    user.write("killed", "")

    assert evalq.resume(progress=False).scores == {"bot": 1}
    asked = Counter((user.folder / "asked").read_text().splitlines())
    assert (len(asked), [each for each in asked if asked[each] > 1]) == (40, ["Question 20?"])


def test_code_comes_only_from_a_workers_own_settings_or_arguments(user, monkeypatch):
    user.write("app.py", "def answer(prompt):\n    return '4'\n")
    user.settings('[models.bot]\npython = "app.py:answer"')
    in_file, in_settings = run("app.py:answer,bot")._result.stored.run.models

    def served(**options):
        finder = AccessFinder(Settings.load(), **options)
        return [bool(finder.access(model)) for model in (in_file, in_settings)]

    assert served() == [True, True]
    assert served(standing=True) == [False, True]
    user.settings('[models.bot]\npython = "app.py:answer"\nversion = "2"')
    monkeypatch.setenv("EVALQ_HOME", str(user.folder / "elsewhere"))
    assert served() == [False, False]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('url = "localhost:8000"', "write `url` in full"),
        ('url = "http://{{ item.host }}/"', "Only its path and query"),
        ('url = "http://127.0.0.1/"\npython = "a.py:f"', "exactly one of"),
        ('url = "http://127.0.0.1/"\nreply = "data..answer"', "not JMESPath"),
        ('url = "http://127.0.0.1/"\nbody = { q = "{{ question }}" }', "`item.question`"),
        ('url = "http://127.0.0.1/"\nbody = { q = "fixed" }', "the same for every item"),
        ('url = "http://127.0.0.1/"\nkeeps = {}', "Did you mean `keep`"),
        ('python = "app.py"', "name the file and the function"),
        ('python = "absent.py:f"', "There is no file"),
        ('python = "app.py:two"', "needs `expected`"),
        ('python = "lacking.py:f"', "pipx inject"),
        ('command = ["no-such-program"]', "no program"),
        ('command = ["sh", "{{ prompt }}"]', "cannot be a template"),
    ],
)
def test_a_mistake_in_an_app_is_named_before_anything_is_queued(user, table, words):
    user.write("app.py", "def two(prompt, expected): ...")
    user.write("lacking.py", "import no_such_package")
    settings = user.write("evalq.toml", f"[models.bot]\n{table}")
    with pytest.raises(evalq.InputError, match=re.escape(words)):
        Catalog.load(settings, {}).apps.model("bot")


def test_no_glob_selects_an_app(user, service, lab):
    user.settings(bot(service) + '[models."lab/m"]')
    assert [list(run(glob, dry_run=True).scores) for glob in ("all", "*")] == [["lab/m"]] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "helper", "mistake"),
    [("rag", "retrieval.py", ("-len(", "+len(")), ("agent", "routing.py", ("int(order)", "order"))],
)
def test_an_examples_gate_fails_once_its_helper_is_broken(user, name, helper, mistake):
    folder = shutil.copytree(EXAMPLES / name, user.folder / name)
    written = [path.read_text() for path in (*folder.glob("test_*"), *folder.glob("*.toml"))]
    assert len("".join(written).splitlines()) < 20
    manual = (EXAMPLES.parent / "docs/writing/apps.md").read_text()
    assert all(text in manual for text in written)

    def gate():
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        python, service = [sys.executable, "-B"], None
        if name == "rag":
            (folder / "evalq.toml").write_text(written[1].replace("8000", str(port)))
            service = subprocess.Popen([*python, "service.py", str(port)], cwd=folder)
        try:
            while (
                service and service.poll() is None and not fetch(f"http://127.0.0.1:{port}").status
            ):
                pass
            return subprocess.run(
                [*python, "-m", "pytest", "-q"],
                cwd=folder,
                env=user.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
                capture_output=True,
                text=True,
            ).stdout
        finally:
            if service:
                service.kill()
                service.wait()

    assert "1 passed" in gate()
    (folder / helper).write_text((folder / helper).read_text().replace(*mistake))
    assert re.search(r"GateError: \w+: score is 0\.\d+, under 0.9", gate())
