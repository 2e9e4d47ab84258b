"""The table `[agent.shell]`, and the files that it names."""

import os

import msgspec
import pytest

from evalq.providers.errors import InputError
from evalq.runner.sandbox.shell import open_shell
from evalq.runner.sandbox.shell_settings import Recipe, ShellSettings
from tests.support.shells import HOME, need_shell

NAMED = {"files": "repo", "setup": "setup.sh", "checks": {"hidden": "repo/check.sh"}}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "repo/deep").mkdir(parents=True)
    (tmp_path / "repo/deep/run.sh").write_text("echo ran")
    (tmp_path / "repo/deep/run.sh").chmod(0o500)
    (tmp_path / "repo/check.sh").write_text("test -e made")
    (tmp_path / "setup.sh").write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\ntouch made\r\n")
    return lambda **settings: Recipe.read(ShellSettings(**NAMED | settings), tmp_path.joinpath)


async def test_the_files_are_a_copy_without_the_checks_the_api_keys_or_what_links_point_to(
    read, tmp_path, monkeypatch
):
    need_shell()
    (tmp_path / "secret").write_text("x")
    (tmp_path / "repo/link").symlink_to(tmp_path / "secret")
    (tmp_path / "repo/.env").write_text("SOME_API_KEY=x")
    monkeypatch.chdir(tmp_path / "repo")
    async with open_shell(read(), {}, HOME) as shell:
        assert await shell.run("pwd; ls -A; deep/run.sh") == "/work\ndeep\nlink\nmade\nran\n"
        assert "No such file" in await shell.run("cat link")
        assert await shell.run("echo >> deep/run.sh && rm -r deep") == "[No output.]"
        assert (await shell.check())["hidden"].passed
    assert (tmp_path / "repo/deep/run.sh").read_text() == "echo ran"


def test_the_digest_follows_contents_and_settings_but_not_times(read, tmp_path):
    digests = [read().digest, read(timeout_s=5).digest, read(programs=("nodejs",)).digest]
    os.utime(tmp_path / "repo/deep/run.sh", (1, 1))
    assert read().digest == digests[0]
    for changed in ("repo/new", "repo/check.sh", "setup.sh"):
        (tmp_path / changed).write_text("true")
        digests.append(read().digest)
    assert len(set(digests)) == len(digests)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"files": "none"}, "`files` names .*none, which is not a folder"),
        ({"setup": "none.sh"}, "`setup` names .*none.sh, which cannot be read"),
        ({"checks": {"a": "empty.sh"}}, "`checks.a` names .* empty"),
        ({"disks": {"/work": 1}}, "does not fit the 1 MB of /work"),
        ({"disks": {"/data": 1000}}, "Raise it to at least 1272"),
        *[
            ({"disks": {path: 1}}, "a disk cannot be at")
            for path in ("/", "data", "/usr/local", "/a/../proc", "//a", "/etc", "/etc/passwd")
        ],
    ],
)
def test_a_mistake_is_named(read, tmp_path, settings, said):
    (tmp_path / "empty.sh").touch()
    (tmp_path / "repo/large").write_bytes(bytes(2 << 20))
    with pytest.raises(InputError, match=said):
        read(**settings)


@pytest.mark.parametrize("package", ["other::jq", "http://127.0.0.1/jq.conda", "jq[url=x]", "a b"])
def test_a_program_can_come_only_from_conda_forge(package):
    assert msgspec.convert({"programs": ["jq", "nodejs=22", "go>=1.22"]}, ShellSettings)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"programs": [package]}, ShellSettings)


def test_with_no_working_sandbox_the_run_is_refused_before_anything_is_bought(evalq):
    need_shell()
    broken = evalq.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1\n")
    broken.chmod(0o755)
    path = f"{broken.parent}{os.pathsep}{evalq.env['PATH']}"

    said = evalq.error("run", "linux-live", "--models", "lab/alder-nano", PATH=path)

    assert "only in a sandbox" in said
    assert "bwrap: no namespaces" in " ".join(said.split())
    assert evalq("status", status=None).returncode == 2  # There is no run.
