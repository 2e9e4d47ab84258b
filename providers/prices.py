"""What a call costs. The user's price comes first, then the provider's bill, then the list."""

import time
from datetime import UTC, datetime
from functools import lru_cache

from evalq.providers.messages import Usage
from evalq.providers.model import Model, Price
from evalq.providers.price_list import Edition, edition, listed_usd

NANOUSD_PER_TOKEN = 1000  # At one dollar a million.
_SAMPLE_TOKENS = 1000
_PERIOD_S = 900  # Peak hours, and every time zone's days, begin on a quarter of an hour.
_LONG_PROMPT_TOKENS = 100_000  # No listed price changes with length below this.


def price_period() -> int:
    """When the time began in which no listed price changes, in seconds since the epoch."""
    return int(time.time()) // _PERIOD_S * _PERIOD_S


def rates(model: Model) -> Price | None:
    """Present prices for a prompt of ordinary length, or None when they are unknown."""
    return model.price or _listed(model) or model.quirks.unlisted_price


def cost_nanousd(model: Model, usage: Usage | None, billed: int | None) -> int | None:
    if billed is not None and not (model.price and usage):
        return billed
    price = rates(model)
    if price is None or usage is None:
        return 0 if price and not (price.input or price.output) else None
    price_list = model.quirks.price_list
    unusual = usage.service_tier or usage.input_tokens > _LONG_PROMPT_TOKENS
    if unusual and price_list and not model.price and _listed(model):
        return round(listed_usd(edition(), price_list, model.id, usage) * 1e9)
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    per_million = (
        max(0, usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return round(per_million * NANOUSD_PER_TOKEN)


def _listed(model: Model) -> Price | None:
    if not model.quirks.price_list:
        return None
    return _listed_rates(edition(), model.quirks.price_list, model.id, price_period())


@lru_cache(maxsize=1024)
def _listed_rates(of: Edition, price_list: str, model_id: str, period: int) -> Price | None:
    """Kept for a `period`, since asking the list costs more than all the rest of a reply."""
    some, at = _SAMPLE_TOKENS, datetime.fromtimestamp(period, UTC)
    samples = (Usage(some, 0), Usage(0, some), Usage(some, 0, some), Usage(some, 0, 0, some))
    try:
        costs = [listed_usd(of, price_list, model_id, usage, at) for usage in samples]
    except LookupError:
        return None
    return Price(*(round(usd * 1e6 / some, 9) for usd in costs))
