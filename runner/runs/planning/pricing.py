"""Keeps the models that a budget cannot limit out of a run for which the user has set one."""

from collections.abc import Iterable

from msgspec.structs import replace

from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.kinds import budget_can_hold, kind_of
from evalq.providers.model import Model
from evalq.providers.prices import is_hosted
from evalq.providers.reuse import is_at_a_vendors_address
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.words import listed
from evalq.workers.job import Run


def as_budgeted(model: Model, has_budget: bool) -> Model:
    """Decides whether the budget counts a model with no price at its provider's highest price.

    People point `OPENAI_BASE_URL` at servers of their own, where OpenAI's highest price would stop
    a free run at the default budget. So at another address it counts only under `--budget`.
    """
    hosted = replace(model, self_hosted=False)
    if has_budget or not is_hosted(hosted) or is_at_a_vendors_address(hosted):
        return hosted
    return replace(model, self_hosted=True)


def refuse_unpriced(models: Iterable[Model]) -> None:
    """A budget that the user has set must hold, so it refuses models whose cost is unknown."""
    if unpriced := {model.name: model for model in models if not budget_can_hold(model)}:
        first = next(iter(unpriced.values())).plain_name
        raise InputError(
            f"--budget cannot limit {listed(list(unpriced))}, whose price is unknown. In "
            f'evalq.toml, under [models."{first}"], set `price = {{ input = 1, output = 4 }}` to '
            "its dollars per million tokens, or to 0 if it is free. Or drop --budget."
        )


def refuse_unpriced_rest(run: Run, status: RunStatus, catalog: Catalog) -> None:
    """The same for `resume --budget`. A price that was added to the settings since then counts."""
    unfinished = [model for model in run.models if status.models[model.name].state != "done"]
    if run.judge:  # Even a finished run may have readings for it to settle.
        unfinished.append(run.judge)
    if unfinished:
        unfinished += [callee.model for callee in run.callees] + ([run.user] if run.user else [])
    called = ((model, catalog.access(model)) for model in unfinished if kind_of(model).is_called)
    refuse_unpriced(model for model, today in called if not (today and today.price))
