"""The manual's commands run, on simulated models and a few items, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from PIL import Image

from evalq.providers.catalog import Catalog
from evalq.runner.cli.main import build_app
from tests.frozen.interface import flags

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))}
STAND_INS = {
    r"MODELS|CANDIDATES|(?<=--models )\w+/\S+": "sim/alder-nano",
    "JUDGE": "sim/judge",
    "NAME": "linux-sre",
    "ITEM": "migration_00",
    "DIR": "copy",
    "BEFORE|AFTER|baseline|trial-1|trial-2": "RUN",
    r"--fail-under \S+| >>? .*": "",
}
# These need files or rows that only a reader has, or are run by tests of their own.
ONLY_PARSED = re.compile(
    r"--items|questions.csv|doctor|id=ours|examples/|\$SUITE|current|--help|cache import"
)
# A page that begins with a run at hand.
STARTS_WITH = {"report.md": ["run dashboard --models MODELS"]}
# Enough to reach the items that are then shown.
LIMITS = {"linux-sre": 24, "opsbench": 28}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands(page):
    return re.findall(r"^evalq (.*)", "".join(blocks(page, "sh")), re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_of_a_page_run(page, evalq):
    (evalq.folder / "screenshots").mkdir()
    Image.new("RGB", (64, 48)).save(evalq.folder / "screenshots" / "a.png")
    if not any(line.startswith("init my-suite") for line in commands(page)):
        evalq("init")
    latest = None
    for line in STARTS_WITH.get(page, []) + commands(page):
        for pattern, stand_in in STAND_INS.items():
            line = re.sub(pattern, stand_in, line)
        words = [latest if word == "RUN" else word for word in shlex.split(line, comments=True)]
        if ONLY_PARSED.search(line):
            build_app().parse_args(words, exit_on_error=False)
        elif words[0] in ("run", "pick"):
            words += ["--simulate"] * ("--simulate" not in words)
            if "--limit" in words:
                del words[words.index("--limit") : words.index("--limit") + 2]
            latest = evalq.json(*words, f"--limit={LIMITS.get(words[1], 2)}")["run"] or latest
        else:
            evalq(*words)


def test_the_settings_that_the_manual_shows_load(tmp_path):
    for page in ("models.md", "local-model.md"):
        [settings] = blocks(page, "toml")
        (tmp_path / "evalq.toml").write_text(settings)
        names = re.findall(r'\[models\."(.*)"\]', settings)

        assert names
        assert set(names) <= Catalog.load(tmp_path / "evalq.toml", {}).config.models.keys()


def test_the_reference_has_every_command_and_flag():
    text = PAGES["commands.md"].read_text()
    names = {name for command, own in flags().items() for name in (f"evalq {command}", *own)}

    assert [name for name in names if f"`{name}" not in text] == []


def test_every_test_that_the_guarantees_name_exists():
    named = set(re.findall(r"`(test_\w+)`", PAGES["guarantees.md"].read_text()))
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))

    assert named
    assert named - set(re.findall(r"def (test_\w+)", source)) == set()


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
