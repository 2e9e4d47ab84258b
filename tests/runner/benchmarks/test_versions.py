import pytest

from evalq.providers.errors import InputError
from evalq.runner.suites.built_in import built_in_names
from evalq.runner.suites.file import read_source
from evalq.runner.suites.suite import open_suite


@pytest.mark.parametrize("name", built_in_names())
def test_a_suite_can_be_pinned_to_its_version_and_to_no_other(name):
    file = read_source(name).file

    assert read_source(f"{name}@{file.version}").file == file
    for other in (file.version - 1, file.version + 1):
        with pytest.raises(InputError, match=f"has only version {file.version} of {name}"):
            read_source(f"{name}@{other}")


@pytest.mark.slow
def test_compare_names_the_versions_and_pairs_no_items_that_differ(evalq):
    (evalq.folder / "old.toml").write_text('name = "runbook"\nextends = "runbook"\nseed = 1')
    for name, suite in (("old", "old.toml"), ("new", "runbook")):
        evalq("run", suite, "--simulate", "--models=sim/alder-nano", "--limit=1", f"--name={name}")

    result = evalq.json("compare", "old", "new")

    assert "runbook@1 and runbook@2" in result["warnings"][0]
    assert result["shared_items"] == 0


def test_own_items_need_no_cluster_column_but_one_that_their_user_names(tmp_path):
    path = tmp_path / "verdicts.csv"
    path.write_text("question,answer,criterion,met\nQ?,A.,C.,true\n")
    extending = {"extends": "judge-check", "items": str(path)}

    for suite, items in (("judge-check", path), (extending, None)):
        (item,) = open_suite(suite, items=items, home=tmp_path).items()
        assert item.cluster is None
    with pytest.raises(InputError, match="uses the column `topic`"):
        list(open_suite(extending | {"cluster": "topic"}, home=tmp_path).items())
