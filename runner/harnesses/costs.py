"""Works out what a reading cost from its tokens, where the tool recorded no cost itself."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import astuple, replace

from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.model import Model, Params
from evalq.providers.prices import cost_nanousd, rates
from evalq.runner.harnesses.results import ToolLog, ToolReading
from evalq.runner.words import listed

# Before another provider's name, as in `openai/lab/m`, one of these only chooses the protocol.
_PROTOCOLS = ("openai", "anthropic", "google")


class ToolCosts:
    """The costs of one run's readings."""

    def __init__(self, logs: Sequence[ToolLog], catalog: Catalog) -> None:
        self._tool = logs[0].tool
        self._models = {
            log.model: model
            for log in logs
            if any(map(_needs_a_price, log.readings)) and (model := _priced(log.model, catalog))
        }

    def usd(self, model_name: str, reading: ToolReading) -> float | None:
        if not _needs_a_price(reading) or not (model := self._models.get(model_name)):
            return reading.cost_usd
        if reading.reply.steps:  # The tokens of several calls must not be priced as a long prompt.
            model = replace(model, price=rates(model))
        nanousd = cost_nanousd(model, reading.reply.usage, None)
        return None if nanousd is None else nanousd / 1e9

    def notes(self) -> Iterator[str]:
        if names := list(dict.fromkeys(model.name for model in self._models.values())):
            yield (
                f"Where {self._tool} recorded no cost, it is worked out from the tokens, at "
                f"today's prices for {listed(names)}."
            )


def _needs_a_price(reading: ToolReading) -> bool:
    usage = reading.reply.usage
    if reading.cost_usd is not None or usage is None:
        return False
    return all(count >= 0 for count in astuple(usage) if isinstance(count, int))


def _priced(name: str, catalog: Catalog) -> Model | None:
    """The model that the tool's name stands for, if evalq knows its price."""
    name = name.partition("@")[0]  # Settings follow the `@`.
    first, _, rest = name.partition("/")
    with suppress(InputError):
        model = catalog.resolve(rest if first in _PROTOCOLS and "/" in rest else name, Params())
        if rates(model):
            return model
    return None
