"""The manual's pages, and a reader who follows their examples in this process."""

import asyncio
import csv
import io
import json
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import redirect_stdout
from inspect import iscoroutine
from pathlib import Path
from unittest.mock import MagicMock

from markdown_it import MarkdownIt
from packaging.requirements import Requirement
from PIL import Image

from evalq.providers.catalog import Catalog
from evalq.runner.cli.main import build_app
from tests.support.tool_results import RESULTS
from tests.support.tools import need

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

MODELS = ("alder-nano", "birch-nano")
_BOTH = ",".join(f"sim/{name}" for name in MODELS)
# No real model is named when an example runs, and two stand for the thirty.
_STAND_INS = {
    r"MODELS(?!=)|CANDIDATES|(?<=--models )(all|(?!sim/)\w+/\S+)": _BOTH,
    r'(?<=")openai/[^"]+': _BOTH,
    "JUDGE": "sim/judge",
}
_EARLIER_RUNS = {"BEFORE", "AFTER", "baseline", "trial-1", "trial-2"}
_ON_THE_HUB = {
    "humaneval": "programs.jsonl",
    "mmlu-pro": "exam.jsonl",
    "gpqa-diamond": "science.jsonl",
    "hle": "problems.jsonl",
}
# For each tool's command, its kept results and the folder to which it writes.
_OTHER_TOOLS = {
    "inspect eval": ("inspect", "logs"),
    "promptfoo eval": ("promptfoo", "."),
    "lm_eval": ("lm-eval", "results"),
    "python task.py": ("kaggle", "."),
}
_RUN_WHOLE = {"opsbench", "linux-sre"}  # Their pages go on to show an item by its name.
_QUESTION = {"question": "2 + 2?", "options": ["3", "4"], "solution": "4", "name": "Ada"}
_PROGRAM = {"prompt": "def f():\n", "test": "def check(f):\n    assert f()", "entry_point": "f"}
_FILES = {
    "questions.csv": "prompt,target\n2 + 2?,4\n",
    "replies.csv": "model,item,reply\n" + "".join(f"mine,{n},391\n" for n in (1, 2, 3, 4)),
    "manifest.csv": "file,event_type,start_hhmm,implicated_deploy,recovering,peak_value,"
    "y_axis_label,dashed_marker_count\nscreenshots/a.png,spike,10:00,A,true,5,ms,1\n",
    "incidents_manifest.csv": "file,first_mover,order,start_hhmm,implicated_deploy,"
    'dashed_marker_count\nscreenshots/a.png,latency,"latency,errors",10:00,A,1\n',
    "app.py": "def answer(prompt):\n    return {'reply': '4', 'context': 'a', 'sources': 'a'}\n",
    "tools.json": '[{"name": "weather", "parameters": {"type": "object"}}]',
    "common.toml": '[tools.look]\ndescription = "Look."\nresult = "Paper."\n',
    "causes/paper_jam.toml": "",
    "test.jsonl": [{"question": "2 + 2?", "answer": "#### 4"}],
    "exam.jsonl": [_QUESTION | {"answer": "B", "category": "law"}],
    "problems.jsonl": [{"problem": "2 + 2?", "question": "2 + 2?", "answer": 4}],
    "science.jsonl": [
        {"Question": "2 + 2?", "Correct Answer": 4}
        | {f"Incorrect Answer {n}": n for n in (1, 2, 3)}
    ],
    "programs.jsonl": [_PROGRAM | {"task_id": "f"}],
    "samples.jsonl": [{"task_id": "f", "completion": "    return 1"}],
    "dev.jsonl": [{"question": f"{n} + 0?", "solution": n} for n in range(5)],
    "sources.jsonl": [{"model": "m", "item": "1", "reply": "See a.", "sources": ["a"]}],
    # One item with every column that a part of a suite in the manual reads.
    "item.jsonl": [
        _QUESTION
        | _PROGRAM
        | {"questions": ["I am Ada.", "Who am I?"], "calls": [], "passage": "p", "target": "4"}
        | {"room": 12, "cause": "paper_jam", "world": {"max_turns": 3}}
    ],
}
_EXAMPLE_FILES = {
    path.read_text()
    for glob in ("*/suite.toml", "*/test_*.py")
    for path in (ROOT / "examples").glob(glob)
}


def blocks(page):
    """Each block of code with its language, however it is fenced or indented."""
    tokens = MarkdownIt().parse(PAGES[page])
    return [(each.info, each.content) for each in tokens if each.type in ("fence", "code_block")]


def _with_stand_ins(text):
    for pattern, stand_in in _STAND_INS.items():
        text = re.sub(pattern, stand_in, text)
    return text


class Reader:
    """A language or a program that has no method here fails, so that no example goes untried."""

    def __init__(self, user, redis, app_url):
        self._write, self._redis, self._app_url = user.write, redis, app_url
        self._runs = set()
        for name, content in _FILES.items():
            rows = isinstance(content, list)
            self._write(name, "\n".join(map(json.dumps, content)) if rows else content)
        Path("examples").symlink_to(ROOT / "examples")
        Image.new("RGB", (64, 48)).save(self._write("screenshots/a.png", ""))

    def follow(self, page):
        if "evalq init my-suite" not in PAGES[page]:
            self._evalq("init", "my-suite")
        for language, text in blocks(page):
            # Those are run where they stand, by test_examples.py and test_apps.py.
            if text not in _EXAMPLE_FILES:
                getattr(self, f"_read_{language}")(text)

    def _read_sh(self, text):
        subprocess.run(["sh", "-n"], input=text, text=True, check=True)
        if "trap 'evalq down' EXIT" in text:
            return  # test_moving.py runs the job for CI in a real shell, three times.
        for line in text.splitlines():
            if line.startswith("#"):  # What a command prints is shown in comments below it.
                continue
            line = re.sub(r"^\w+=\S+ (?=evalq exec )", "", line)
            program, *words = shlex.split(_with_stand_ins(line), comments=True)
            getattr(self, f"_run_{program}")(words)

    def _read_python(self, text):
        names = {}
        # The loggers are not installed, so a page that shows how to use them gets stand-ins.
        for logger in re.findall(r"^import (mlflow|wandb)$", text, re.M):
            names[logger], text = MagicMock(), text.replace(f"import {logger}\n", "")
        exec(_with_stand_ins(text), names)
        for name, value in names.items():
            if name.startswith("test_"):
                value()
        if "grade" in names:
            self._write("grader.py", text)
            self._write("own.toml", 'prompt = "?"\nitems = "item.jsonl"\nchecks.a.grade = "python"')
            self._evalq("grade", "own.toml", "sources.jsonl", "--fail-under=1")

    def _read_toml(self, text):
        if 'protocol = "toy"' in text:
            return  # test_toy_protocol.py runs it, in a copy of the package that has the protocol.
        table = tomllib.loads(text)
        if table.keys() <= {"providers", "models"}:
            settings = self._write(
                "evalq.toml", text.replace("http://127.0.0.1:8000", self._app_url)
            )
            assert table.get("models", {}).keys() <= _described(Catalog.load(settings, {}))
            return
        if 'grade = "code"' in text:
            need("bwrap")
        if not table.keys() & {"prompt", "turns"}:
            text = f'prompt = "{{{{ question }}}}"\n{text}'
        if not table.keys() & {"checks", "fields"}:
            text += "[checks.target]\n"
        self._write("part.toml", text)
        # Only an app keeps the context that a ready statement quotes.
        models = "app.py:answer" if "ready =" in text else _BOTH
        judge = ["--judge=sim/judge"] if "ready =" in text or "judge" in text else []
        self._evalq("run", "part.toml", "--items=item.jsonl", "--models", models, *judge)

    def _read_text(self, text):
        """A command's output is not run. Its costs and times differ in each run."""

    def _read_csv(self, text):
        self._write("verdicts.csv", text)

    def _read_yaml(self, text):
        self._write("alerts.yml", (ROOT / "deploy/prometheus/alerts.yml").read_text())
        settings = self._write("prometheus.yml", text)
        subprocess.run([need("promtool"), "check", "config", settings], check=True)

    def _run_evalq(self, words):
        if redirected := words[-2:-1] in ([">"], [">>"]):
            *words, _, file = words
        command = words[0]
        if command == "exec" and (tool := _other_tool(words)):
            # `make harnesses` runs the tool itself. Here its results are put in their place.
            build_app().parse_args(words, exit_on_error=False)
            shutil.copytree(RESULTS / tool[0], tool[1], dirs_exist_ok=True)
            return
        if command in ("serve", "worker"):  # They never end.
            build_app().parse_args(words, exit_on_error=False)
            return
        for name in sorted(_EARLIER_RUNS.intersection(words) - self._runs):
            self._run_earlier(name)
        if command == "compare" and words[1].startswith("-"):
            self._run_earlier("BEFORE")
            self._run_earlier("AFTER")
        if command == "report" or "RUN" in words:
            latest = self._latest_run()
            words = [latest if word == "RUN" else word for word in words]
        if words[:2] == ["cache", "import"]:
            self._redis.flushall()  # It is the receiver who imports.
        said = self._evalq(*words, *self._small_and_simulated(words))
        if redirected:
            self._write(file, _labelled(said) if command == "label" else said)

    def _run_earlier(self, name, suite="my-suite"):
        self._evalq("run", suite, f"--models={_BOTH}", "--simulate", "--limit=4", "--name", name)
        self._runs.add(name)

    def _latest_run(self):
        if not self._redis.exists("evalq:runs"):
            self._run_earlier("first", "dashboard")
        return json.loads(self._evalq("status", "--json"))["run"]

    def _small_and_simulated(self, words):
        """The options to add. Any --limit is taken out of `words`."""
        command, suite = [*words, ""][:2]
        more = []
        if command == "doctor" and "--simulate" not in words:
            more += ["--simulate", f"--models={_BOTH}"]
        if suite in _ON_THE_HUB:
            need("bwrap")
            more += ["--items", _ON_THE_HUB[suite]]
        if command in ("run", "pick", "duel"):
            is_app = {"bot", "app.py:answer"}.intersection(words)
            more += [] if is_app or "--simulate" in words else ["--simulate"]
        if command in ("run", "pick") and suite not in _RUN_WHOLE:
            if "--limit" in words:
                words[words.index("--limit") + 1] = "2"
            else:
                more += ["--limit=2"]
        return more

    def _evalq(self, *words):
        command, arguments, _ = build_app().parse_args(words, exit_on_error=False)
        with redirect_stdout(io.StringIO()) as said:
            result = command(*arguments.args, **arguments.kwargs)
            status = asyncio.run(result) if iscoroutine(result) else result
        assert not status, f"evalq {shlex.join(words)} exits {status}\n{said.getvalue()}"
        return said.getvalue()

    def _run_cp(self, words):
        """As the page says, the copy is then edited: it gets its own name."""
        source, copy = map(Path, words)
        copy.write_text(source.read_text().replace(source.stem, copy.stem))

    def _run_make(self, words):
        subprocess.run(["make", "--dry-run", "-C", ROOT, *words], check=True, capture_output=True)
        for name, is_setting, _ in (word.partition("=") for word in words):
            assert not is_setting or f"{name}=" in (ROOT / "Makefile").read_text()

    def _run_pip(self, words):
        verb, target = words
        requirement = Requirement(re.sub(r"^(\.|\S+\.whl)(?=\[|$)", "evalq", target))
        assert (verb, requirement.name) == ("install", PROJECT["name"])
        assert requirement.extras <= PROJECT["optional-dependencies"].keys()

    def _run_docker(self, words):
        """They need a daemon or a cluster, so only the files that they name can be checked."""
        assert all((ROOT / word).exists() for word in words if word.startswith("deploy/"))

    _run_kubectl = _run_docker


def _other_tool(words):
    return next((it for sign, it in _OTHER_TOOLS.items() if sign in " ".join(words)), None)


def _described(catalog):
    return {*catalog.config.models, *catalog.apps.named}


def _labelled(sheet):
    rows = list(csv.DictReader(io.StringIO(sheet)))
    writer = csv.DictWriter(filled := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(row | {"label": 1} for row in rows)
    return filled.getvalue()
