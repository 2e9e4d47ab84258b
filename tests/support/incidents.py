"""Plays an item of `linux-live` in its sandbox, with no model."""

import runpy
import tomllib
from contextlib import asynccontextmanager

import msgspec

from evalq.runner.sandbox.shell import open_shell
from evalq.runner.sandbox.shell_settings import Recipe, ShellSettings
from evalq.runner.suites.built_in import BUILT_IN
from tests.support.shells import HOME, need_shell

FOLDER = BUILT_IN / "linux-live"
SUITE = tomllib.loads((FOLDER / "suite.toml").read_text())
ITEMS = list(runpy.run_path(str(FOLDER / "make.py"))["items"](SUITE["seed"]))


@asynccontextmanager
async def incident(item, only_check=None):
    need_shell()
    recipe = Recipe.read(msgspec.convert(SUITE["agent"]["shell"], ShellSettings), FOLDER.joinpath)
    if only_check:
        recipe = msgspec.structs.replace(recipe, checks={only_check: recipe.checks[only_check]})
    async with open_shell(recipe, item, HOME) as shell:
        yield shell
