"""Makes agents of a run's models, and chooses the model that plays the simulated user."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.model import Model
from evalq.runner.runs.planning.apps import refuse_unseen_tool_results
from evalq.runner.runs.planning.models import ModelChooser
from evalq.runner.suites.suite import Suite


def as_agents(
    chooser: ModelChooser,
    suite: Suite,
    models: Sequence[Model],
    home: Path,
    *,
    user: str | None,
    judge: str | None,
    batch: bool,
) -> list[Model]:
    """A model of `run:NAME` may have been an agent there, and is one here only with `[agent]`."""
    if suite.agent and batch:
        raise InputError(
            "--batch cannot be used with [agent]: each turn could wait a day, while its tools keep "
            "running. Drop --batch."
        )
    if suite.agent and suite.agent.has_tools:
        refuse_unseen_tool_results(models)
    player = _choose_user(chooser, suite, models, user, judge)
    agent = suite.agent.setup.as_stored(player, home) if suite.agent else None
    return [replace(model, agent=agent) for model in models]


def _choose_user(
    chooser: ModelChooser,
    suite: Suite,
    models: Sequence[Model],
    named: str | None,
    judge: str | None,
) -> Model | None:
    """`--user`, else the user of the run that `run:NAME` names, else the judge."""
    if not (suite.agent and suite.agent.setup.settings.user):
        if named:
            raise InputError(
                f"--user would have no effect: {suite.spec.name} has no simulated user. Drop it, "
                "or say what the user wants, with `user` in [agent]."
            )
        return None
    earlier = next((it.agent.user for it in models if it.agent and it.agent.user), None)
    if earlier and not (named or chooser.fresh):
        return earlier
    name = named or judge or (earlier.name if earlier else None)
    return chooser.judge(name, suite.spec.judge, needs_vision=False, role="user")
