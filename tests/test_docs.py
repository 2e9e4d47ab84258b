"""The manual's examples run, on simulated models and a few items, and its names and links hold."""

import os
import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from evalq.runner.grading.graders import BUILT_IN
from evalq.runner.suites.file import SuiteFile
from tests.frozen.interface import flags
from tests.support.manual import MODELS, PAGES, PROJECT, ROOT, Reader, blocks

MANUAL = "\n".join(PAGES.values())
TUTORIAL, TROUBLESHOOTING = "docs/tutorial.md", "docs/troubleshooting.md"


class Bot(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"data": {"answer": "4"}}')


@pytest.fixture(scope="module")
def app_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bot) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Shared, so that a suite's pictures are drawn once."""
    return str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def reader(evalq, simulator, redis, app_url, home, monkeypatch):
    for name in MODELS:
        simulator.put(name, skill=1)
    monkeypatch.chdir(evalq.folder)
    with patch.dict(os.environ, evalq.env | {"EVALQ_HOME": home}, clear=True):
        yield Reader(evalq, redis, app_url)


# The tutorial and the troubleshooting page show commands that fail, so they are run as written.
@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page not in (TUTORIAL, TROUBLESHOOTING)]
)
def test_every_example_of_a_page_works(page, reader):
    reader.follow(page)


def steady(text):
    """Without spacing, rules, times, costs and retries, which differ from run to run."""
    return " ".join(re.sub(r"[─…]+|[\d.]+ s\b|\$[\d.]+|\d+ calls", " ", text).split())


def check_shown_output(evalq, page):
    """Runs each command that has its output in comments below it, and compares the two."""
    (evalq.folder / "examples").symlink_to(ROOT / "examples")
    shell = "".join(text for language, text in blocks(page) if language == "sh")
    examples = re.findall(r"^evalq (.*)\n((?:#.*\n)+)", shell, re.M)

    assert examples
    for command, comments in examples:
        shown, _, status = comments.partition("# (exit status ")
        done = evalq(*shlex.split(command), status=int(status.rstrip(")\n") or 0))
        for line in shown.splitlines():
            assert steady(line[1:]) in steady(done.stderr + done.stdout), done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/everyday.md", TROUBLESHOOTING])
def test_the_manual_shows_what_its_commands_print(evalq, page):
    check_shown_output(evalq, page)


@pytest.mark.slow
def test_the_tutorial_ends_in_a_job_that_passes_the_same_model_and_fails_a_worse_one(evalq, redis):
    # A simulated model answers one prompt in ten at random. The tickets are worded so that none
    # of them is such a prompt for these two models, and so every reader sees the same scores.
    check_shown_output(evalq, TUTORIAL)
    shown = dict(blocks(TUTORIAL))
    (step,) = yaml.safe_load(shown["yaml"])
    summary = evalq.folder / "summary.md"

    def job(model):
        redis.flushall()
        path = os.pathsep.join([str(Path(sys.executable).parent), evalq.env["PATH"]])
        env = evalq.env | {"PATH": path, "MODEL": model, "GITHUB_STEP_SUMMARY": str(summary)}
        script = ["sh", "-ec", step["run"]]
        return subprocess.run(script, cwd=evalq.folder, env=env, capture_output=True, text=True)

    same = job(step["env"]["MODEL"])

    assert (same.returncode, "24 cached, 0 calls" in same.stdout) == (0, True), same.stderr
    assert "sim/cedar-large" in summary.read_text()
    assert job("sim/larch-nano").returncode == 4
    assert shown["toml"] == (ROOT / "examples/tutorial/suite.toml").read_text()
    assert (ROOT / "examples/tutorial/tickets.csv").read_text().startswith(shown["csv"])


@pytest.mark.parametrize(
    ("example", "complaint"),
    [
        ("```console\n$ evalq runs\n```", "_read_console"),
        ("    evalq runs", "_read_"),
        ("- In a list:\n\n  ~~~sh\n  curl localhost\n  ~~~", "_run_curl"),
        ("```sh\nevalq runs --newest\n```", "--newest"),
        ("```sh\nmake enque\n```", "enque"),
        ("```toml\nclusters = 'passage'\n```", "clusters"),
        ("```toml\n[providers.openai]\nrpms = 1\n```", "rpms"),
        ("```python\nimport evalq\nevalq.lode()\n```", "lode"),
    ],
)
def test_no_wrong_or_unknown_example_escapes(reader, example, complaint):
    with patch.dict(PAGES, new=example), pytest.raises(Exception, match=complaint):
        reader.follow("new")


def test_the_reference_has_every_command_and_flag():
    text = PAGES["docs/reference/commands.md"]
    names = {name for command, own in flags().items() for name in (f"evalq {command}", *own)}

    assert [name for name in names if f"`{name}" not in text] == []


def test_every_key_of_a_suite_and_every_grader_has_a_row():
    def missing(names, page):
        cells = " ".join(re.findall(r"^\| (.*?) \|", PAGES[f"docs/writing/{page}.md"], re.M))
        return set(names) - set(re.findall(r"\w+", cells))

    assert missing(SuiteFile.__struct_fields__, "suites") == set()
    assert missing(BUILT_IN, "graders") == set()


def test_a_command_named_in_a_sentence_exists_with_its_flags():
    known = flags()
    for name, rest in re.findall(r"`evalq ((?:cache )?[a-z]+)([^`]*)`", " ".join(MANUAL.split())):
        assert name in known
        assert set(re.findall(r"--[\w-]+", rest)) <= {*known[name], "--help"}, name


def test_the_files_to_install_and_deploy_have_todays_version():
    text = MANUAL + (ROOT / "deploy/kubernetes/base/kustomization.yaml").read_text()

    assert set(re.findall(r"(?:evalq[-:]|newTag: )(\d+\.\d+\.\d+)", text)) == {PROJECT["version"]}


def test_every_test_that_the_manual_names_exists():
    named = set(re.findall(r"`(test_\w+)`", MANUAL))
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))

    assert named
    assert named - set(re.findall(r"def (test_\w+)", source)) == set()
    assert [
        path for path in re.findall(r"tests/[\w/]+\.py", MANUAL) if not (ROOT / path).exists()
    ] == []


def test_every_link_leads_to_a_file_and_a_heading_and_every_page_has_one():
    reached, broken = {ROOT / "README.md"}, []
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = ((ROOT / page).parent / target).resolve() if target else ROOT / page
            reached.add(path)
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append(f"{page}: {target}#{anchor}")

    assert broken == []
    assert {ROOT / page for page in PAGES} - reached == set()


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
    return [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
