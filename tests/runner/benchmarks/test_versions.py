import pytest

from evalq.providers.errors import InputError
from evalq.runner.suites.built_in import built_in_names
from evalq.runner.suites.file import read_source


@pytest.mark.parametrize("name", built_in_names())
def test_every_version_of_a_suite_can_be_named(name):
    latest = read_source(name).file.version
    for version in range(1, latest + 1):
        file = read_source(f"{name}@{version}").file
        assert (file.name, file.version) == (name, version)
    with pytest.raises(InputError, match=f"{name} has no version"):
        read_source(f"{name}@{latest + 1}")


def test_compare_names_the_versions_and_pairs_no_items_that_differ(evalq):
    for name, suite in (("old", "runbook@1"), ("new", "runbook")):
        evalq("run", suite, "--simulate", "--models=sim/alder-nano", "--limit=1", f"--name={name}")

    result = evalq.json("compare", "old", "new")

    assert "runbook@1 and runbook@2" in result["warnings"][0]
    assert result["shared_items"] == 0
