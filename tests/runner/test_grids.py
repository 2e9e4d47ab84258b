"""`--set` gives each model a row for every combination of the values."""

from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalq.providers.errors import InputError
from evalq.providers.name_settings import split_name
from evalq.runner.runs.planning.grid import with_grid


def names(*settings, models=("m",)):
    return with_grid(models, settings, lambda name: name == "app.py:answer")


async def test_each_combination_is_a_row_whose_replies_its_own_name_finds(rig, simulator):
    simulator.put("m", replies=["yes"])

    grid = await rig.run(2, set=("temperature=0,0.7", "seed=1,2"))
    sent = [(model.params.temperature, model.params.seed) for model in rig.latest.run.models]
    one = await rig.run(2, "lab/m@temperature=0.7@seed=2")

    assert sent == [(0, 1), (0, 2), (0.7, 1), (0.7, 2)]
    assert list(grid.models)[-1:] == list(one.models) == ["lab/m@temperature=0.7@seed=2"]
    assert (grid.calls, one.calls) == (8, 0)


@given(
    st.dictionaries(
        st.sampled_from(["seed", "max_output_tokens", "temperature"]),
        st.lists(st.integers(1, 9), min_size=1, max_size=4),
        min_size=1,
    )
)
def test_every_way_to_write_a_grid_gives_each_combination_once(grid):
    whole = [f"{name}={','.join(map(str, values))}" for name, values in grid.items()]
    apart = [f"{name} = {value}" for name, values in grid.items() for value in values]

    found = names(*whole)

    assert found == names(",".join(whole)) == names(*apart)
    assert len(set(found)) == len(found) == prod(len(set(each)) for each in grid.values())
    assert all(value in grid[name] for it in found for name, value in split_name(it)[2].items())


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("temp=0,1", "--set temp=0,1: .*Did you mean `temperature`"),
        ("temperature", "write a setting and its values"),
        ("temperature=0,", "write a setting and its values"),
        ("temperature=hot", "--set temperature=hot, temperature: expected"),
        ("system=a,b", "--system"),
        ("seed=" + ",".join(map(str, range(201))), "201 combinations"),
    ],
)
def test_a_wrong_setting_is_refused(setting, complaint):
    with pytest.raises(InputError, match=complaint):
        names(setting)


def test_a_value_may_leave_out_its_leading_zero():
    assert split_name("m@temperature=.7") == ("m", None, {"temperature": 0.7})


def test_an_app_has_no_settings():
    with pytest.raises(InputError, match=r"settings of app\.py:answer"):
        names("seed=1", models=["m", "app.py:answer"])
