import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
DOCS = "".join(path.read_text() for path in ROOT.glob("docs/writing/*.md"))
# test_docs.py follows the tutorial from its first step to its last.
EXAMPLES = sorted({path.parent.name for path in ROOT.glob("examples/*/suite.toml")} - {"tutorial"})


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*EXAMPLES} - {"shop", "mcp"}))  # See tests/runner/agents.
def test_an_example_runs_as_the_docs_show_it(evalq, simulator, name):
    shown = rf"^evalq (run examples/{name} --models sim/alder-small.*)"
    command = re.search(shown, DOCS, re.MULTILINE)[1]
    (evalq.folder / "examples").symlink_to(ROOT / "examples")
    simulator.put("alder-small", skill=1)

    result = evalq.json(*shlex.split(command))

    assert {model["score"] for model in result["models"].values()} == {1}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_short_and_stands_whole_in_the_docs(name):
    suite = (ROOT / "examples" / name / "suite.toml").read_text()

    assert len(suite.splitlines()) <= 40
    assert f"```toml\n{suite}```" in DOCS
