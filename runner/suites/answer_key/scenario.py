"""Builds each item's scenario from the tables and files that the suite names."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Guess, Hint
from evalq.providers.toml_files import checked, merged, read_toml
from evalq.runner.grading.spec import Conduct
from evalq.runner.suites.answer_key.scenario_faults import SolutionCall, faults
from evalq.runner.suites.file import Source
from evalq.runner.suites.tabular.tables import Row
from evalq.runner.suites.templating.templates import Templates
from evalq.workers.conversation import offer_tools
from evalq.workers.job import Task
from evalq.workers.scenario import SUBMIT, Parameter, Scenario


class Staged(NamedTuple):
    scenario: Scenario
    # These two are for grading and simulation, so workers never get them.
    conduct: Conduct
    solution: tuple[SolutionCall, ...]


class Scenarios:
    def __init__(self, source: Source, templates: Templates) -> None:
        self._source, self._templates = source, templates
        given = source.file.scenario
        self._layers = given if isinstance(given, list) else [given]
        self._read = cache(lambda name: read_toml(source.find(name)))

    def stage(self, row: Row) -> Staged | None:
        table: dict[str, Any] = {}
        for layer in self._layers:
            table = _laid_over(table, self._layer(layer, row))
        if not table:
            return None
        place = f"{row.place}, scenario"
        conduct = checked(table.pop("conduct", {}), Conduct, f"{place}.conduct")
        solution = checked(table.pop("solution", ()), tuple[SolutionCall, ...], f"{place}.solution")
        staged = Staged(checked(table, Scenario, place), conduct, solution)
        if fault := next(faults(*staged), None):
            raise InputError(f"{place}: {fault}")
        return staged

    def _layer(self, layer: str | dict[str, Any], row: Row) -> dict[str, Any]:
        key = "`scenario`"
        if isinstance(layer, str):
            named = self._templates.value(layer, row, key) or {}
            if isinstance(named, dict):
                return named  # A table in an item's column is data, and is never rendered.
            layer, key = self._read(str(named)), f"the scenario {named}"
        return dict(self._templates.value(layer, row, key, typed=False))


def with_scenario(task: Task, staged: Staged) -> Task:
    schema = task.prompt.schema
    keys = None if schema is None else tuple(schema.get("required", ()))
    return replace(
        task,
        prompt=offer_tools(task.prompt, staged.scenario),
        scenario=replace(staged.scenario, answer_keys=keys),
        hint=task.hint
        and replace(task.hint, moves=(*_moves(staged), *submission(task.hint, keys))),
    )


def _laid_over(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    table = merged(lower, upper)
    below, above = lower.get("responses"), upper.get("responses")
    if isinstance(below, list) and isinstance(above, list):
        table["responses"] = above + below  # The upper layer goes first, as the first match wins.
    return table


def _moves(staged: Staged) -> list[Guess]:
    """A simulated model follows the solution, and when it errs it calls another tool instead."""
    strays = {
        name: _move(name, {key: _some_value(each) for key, each in tool.parameters.items()})
        for name, tool in staged.scenario.tools.items()
    }
    return [
        Guess(
            _move(move.tool, move.arguments),
            tuple(stray for name, stray in strays.items() if name != move.tool),
        )
        for move in staged.solution
    ]


def _some_value(parameter: Parameter) -> Any:
    plain = {"string": "?", "boolean": True, "array": [], "object": {}}.get(parameter.type, 1)
    return (*parameter.choices, plain)[0]


def submission(hint: Hint, keys: Sequence[str] | None) -> list[Guess]:
    """A simulated model's call to `submit`, if the answer has fields."""
    right = dict.fromkeys(keys or (), "Simulated.")
    right |= {name: guess.right for name, guess in hint.fields.items()}
    wrong = tuple(
        _move(SUBMIT, right | {name: value})
        for name, guess in hint.fields.items()
        for value in guess.wrong
    )
    return [] if keys is None else [Guess(_move(SUBMIT, right), wrong)]


def _move(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"name": tool, "arguments": arguments}
