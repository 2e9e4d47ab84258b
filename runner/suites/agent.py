"""Reads a suite's `[agent]`, and turns each item's task into an episode."""

from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Episode, Guess, Hint, Tool
from evalq.providers.untrusted import is_on_this_machine
from evalq.runner.agents.python_tools import ToolClass
from evalq.runner.agents.settings import AgentSettings
from evalq.runner.agents.setup import Setup
from evalq.runner.agents.shell_tool import SHELL, shell_tool
from evalq.runner.grading.expected_calls import expected_calls
from evalq.runner.grading.spec import Item
from evalq.runner.grading.tool_calls import an_example, sendable_name
from evalq.runner.suites.answer_key.key import list_in_cell
from evalq.runner.suites.answer_key.scenario import submission
from evalq.runner.suites.file import Source
from evalq.runner.suites.tabular.tables import GivenRows, Row
from evalq.runner.suites.templating.templates import Templates
from evalq.runner.user_code import variables_for
from evalq.workers.conversation import with_tools
from evalq.workers.job import Task
from evalq.workers.scenario import SUBMIT


class SuiteAgent:
    def __init__(
        self,
        settings: AgentSettings,
        source: Source,
        templates: Templates,
        items_file: Path | GivenRows | None,
    ) -> None:
        self._settings, self._source, self._templates = settings, source, templates
        self._place = f"{source.path}, [agent]"
        if source.file.scenario or source.file.tools:
            raise InputError(
                f"{self._place} gives the model real tools, and `scenario` and `tools` give it "
                "ones that are not run. Keep one kind."
            )
        self.has_tools = bool(settings.tools or settings.mcp or settings.shell)
        if not (self.has_tools or settings.user):
            raise InputError(f"{self._place} needs `tools`, `mcp`, `shell` or `user`. Add one.")
        file, _, name = (settings.tools or "").rpartition(":")
        if settings.tools and not (file.endswith(".py") and name):
            raise InputError(f'{self._place}: name a file and a class, as tools = "shop.py:Shop".')
        if settings.shell and settings.shell.files:
            self._refuse_answers_in(source.find(settings.shell.files), items_file)

    @cached_property
    def setup(self) -> Setup:
        setup = Setup(self._settings, self._source.folders, self._source.find)
        setup.check_servers(self._place)
        for server in self._settings.mcp:
            if server.url and server.api_key_env and not is_on_this_machine(server.url):
                sends = f"{self._place} would send {server.api_key_env} to {server.name}."
                self._source.reach.require_trust(sends)
        return setup

    @cached_property
    def tools(self) -> tuple[Tool, ...]:
        """The tools that are known before an episode starts. An MCP server's are not."""
        setup, tools = self.setup, []
        if setup.tool_class:
            variables = variables_for(setup.folder)
            tools = ToolClass(setup.tool_class, setup.folder, variables).describe()
            if not tools:
                raise InputError(f"{self._settings.tools} has no public method. Add a tool to it.")
        file = self._source.file
        taken = [SHELL] * bool(setup.recipe) + [SUBMIT] * bool(file.fields or file.schema)
        if both := [tool.name for tool in tools if tool.name in taken]:
            raise InputError(f"{self._place}: evalq adds the tool `{both[0]}`. Rename your method.")
        return (*tools, shell_tool(setup.recipe)) if setup.recipe else tuple(tools)

    def all_tools(self) -> tuple[Tool, ...]:
        """Every tool, to check expected calls against. Empty if they are not all known."""
        return () if self._settings.mcp else self.tools

    def episode(self, task: Task, item: Item, row: Row) -> Task:
        settings, schema = self._settings, task.prompt.schema
        brief = settings.user and self._templates.text(settings.user, row, "`user` in [agent]")
        if settings.user and not (brief or "").strip():
            raise InputError(f"{row.place}: `user` in [agent] comes out empty. Fill in the row.")
        keys = None if schema is None else tuple(schema.get("required", ()))
        episode = Episode(settings.max_turns, task.turns, brief, keys, self.setup.shell_digest)
        prompt = replace(
            with_tools(task.prompt, self.tools), item=item.columns_with_id, episode=episode
        )
        hint = task.hint
        if hint:
            earlier = sum(message.role == "assistant" for message in prompt.messages)
            moves = [Guess([])] * earlier + self._moves(hint, row) + submission(hint, keys)
            hint = replace(hint, moves=tuple(moves))
        return replace(task, prompt=prompt, turns=(), hint=hint)

    def _refuse_answers_in(self, folder: Path, items_file: Path | GivenRows | None) -> None:
        """The folder is copied into the sandbox, where the model can read all of it."""
        source = self._source
        own = [source.path, *(each / "suite.toml" for each in source.folders), items_file]
        if not items_file and source.file.items:
            items = source.find(source.file.items)
            own += items.parent.glob(items.name) if "*" in items.name else [items]
        for path in (each for each in own if isinstance(each, Path) and each.is_file()):
            if path.resolve().is_relative_to(folder.resolve()):
                raise InputError(
                    f"[agent.shell]: `files` names {folder}, which holds {path}, so the model "
                    "could read the answers. Move the model's files into a folder of their own."
                )

    def _moves(self, hint: Hint, row: Row) -> list[Guess]:
        """A simulated model makes the right calls one a turn. When it errs, it omits the last."""
        calls = self._solution(row) or (hint.moves[0].right if hint.moves else [])
        return [*map(Guess, calls[:-1]), Guess(calls[-1], ([],))] if calls else []

    def _solution(self, row: Row) -> list[dict[str, Any]]:
        given, key = self._settings.solution, "`solution` in [agent]"
        if isinstance(given, str):
            cell = self._templates.value_or_cell(given, row, key) or []
        else:
            cell = self._templates.value(given, row, key, typed=False)
        is_one = isinstance(cell, dict) or (isinstance(cell, str) and cell.strip()[-1:] != "]")
        listed = [cell] if is_one else list_in_cell(cell, f"{row.place}: {key}")
        try:
            calls = expected_calls([_as_call(each) for each in listed], ())
        except (TypeError, ValueError) as error:
            raise InputError(f"{row.place}, {key}: {error}.") from None
        return [an_example(call) | {"name": sendable_name(call["name"])} for call in calls]


def _as_call(written: Any) -> Any:
    is_command = isinstance(written, str)
    return {"name": SHELL, "arguments": {"command": written}} if is_command else written
