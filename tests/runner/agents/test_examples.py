from pathlib import Path

import pytest

import evalq
from evalq.providers.simulator.roster import roster

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shop", "mcp"])
def test_a_model_that_is_always_right_passes_the_example_and_a_hopeless_one_fails(simulator, name):
    good, bad, *_ = roster()
    simulator.put(good, skill=1.0)
    simulator.put(bad, skill=0.0)

    done = evalq.run(EXAMPLES / name, [f"sim/{good}", f"sim/{bad}"], simulate=True, progress=False)

    assert (done.scores[f"sim/{good}"], done.state) == (1, "done")
    assert done.scores[f"sim/{bad}"] < 0.5
    assert len((EXAMPLES / name / "suite.toml").read_text().splitlines()) < 40
