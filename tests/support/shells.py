"""Opens shells in their sandboxes, without a suite or a model."""

from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from evalq.runner.sandbox.shell import open_shell, require_shell
from evalq.runner.sandbox.shell_settings import Recipe, ShellSettings
from tests.support.tools import need

HOME = user_data_path("evalq")


def recipe(setup="", checks=None, **settings):
    """A recipe from the text of its scripts."""
    return Recipe(ShellSettings(**settings), b"", setup, checks or {}, "")


def need_shell():
    """Installs the sandbox's programs, the first time on a machine."""
    need("bwrap")
    require_shell(recipe(), HOME)


def shell_with(setup="", checks=None, columns=None, **settings):
    need_shell()
    return open_shell(recipe(setup, checks, **settings), columns or {}, HOME)


def is_running(word):
    """Whether any process on this machine has the word in its command line."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if word.encode() in path.read_bytes():
                return True
    return False
