"""Root's sandboxes and an ordinary user's are built in different ways, so both are tested."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from evalq.runner.sandbox import programs
from tests.support.shells import HOME, need_shell
from tests.support.tools import need

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[2]
USER = 54321


def _opened_to_others(*folders):
    """Yields arguments of bubblewrap that show the folders, even those in root's private home."""
    above = {parent for folder in folders for parent in folder.parents}
    for private in sorted(it for it in above if not it.stat().st_mode & 0o001):
        yield from ("--tmpfs", private)
    for folder in folders:
        yield from ("--dir", folder.parent, "--ro-bind", folder, folder)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["test_shell_limits.py", "test_shell_checks.py"])
def test_an_ordinary_user_gets_the_same_guarantees(file):
    if os.getuid():
        pytest.skip("the other tests have already run as an ordinary user")
    need_shell()
    installed = programs.find_programs((), HOME, "")
    data = Path("/dev/shm/evalq/shell-programs")
    command = [need("bwrap"), "--dev-bind", "/", "/", "--die-with-parent"]
    command += _opened_to_others(Path(sys.base_prefix), Path(sys.prefix), CHECKOUT)
    command += ["--perms", "1777", "--tmpfs", "/dev/shm", "--perms", "777", "--dir", data]
    command += ["--ro-bind", installed, data / installed.name]
    command += [need("setpriv"), f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    command += [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", HERE / file]
    folders = dict.fromkeys(("HOME", "XDG_DATA_HOME", "TMPDIR"), "/dev/shm")
    env = folders | {"PATH": os.environ["PATH"], "USER": "ordinary", "EVALQ_TEST_ALL_TOOLS": "1"}
    ended = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
