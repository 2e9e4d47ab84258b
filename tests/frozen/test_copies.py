"""`copies-0.1/suites.tar.gz` holds what `evalq init --from NAME` of 0.1 wrote, for each name."""

import tarfile
from pathlib import Path

import pytest

from evalq.runner.suites.suite import open_suite

# The folder in which 0.1 kept each suite's images. Drawn anew they could differ, and be paid again.
IMAGES_IN = {
    "dashboard": "e38ae70f564eea6b6098a041516e800e",
    "dashboard-lenient": "e38ae70f564eea6b6098a041516e800e",
    "incidents": "fc298918fc94d677cb818d8a831ced7c",
    "incidents-messy": "936eb3f096944eff8f0808071f80f75a",
    "runbook": "eeff2b7725c09423272b791a21d1dbb5",
    **dict.fromkeys(("investigate", "judge-check", "linux-sre", "opsbench")),
}


@pytest.mark.parametrize("name", IMAGES_IN)
async def test_a_released_copy_of_a_built_in_suite_runs_and_finds_its_images(name, rig):
    folder = rig.evalq.folder
    with tarfile.open(Path(__file__).with_name("copies-0.1") / "suites.tar.gz") as copies:
        copies.extractall(folder, filter="data")

    stored = await rig.start(f"my-{name}", "sim/cedar-large", simulate=True, limit=1)
    status = await rig.work(stored)

    assert status.state == "done"
    assert all(each.grade.score is not None for each in await rig.readings(stored))
    drawn = {path.parent.name for path in rig.evalq.home.glob("generated/*/*.png")}
    assert drawn == {IMAGES_IN[name]} - {None}


@pytest.mark.parametrize("name", [name for name, folder in IMAGES_IN.items() if folder])
def test_a_built_in_suite_finds_the_images_that_the_release_drew(name, tmp_path):
    next(open_suite(f"{name}@1", home=tmp_path).items(with_images=False))

    assert (tmp_path / "generated" / IMAGES_IN[name]).is_dir()
