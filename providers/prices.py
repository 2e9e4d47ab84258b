"""What a call costs. The user's price comes first, then the provider's bill, then genai-prices."""

from datetime import UTC, datetime
from functools import lru_cache

from evalq.providers.messages import Usage
from evalq.providers.model import Model, Price

NANOUSD_PER_TOKEN = 1000  # At one dollar a million.
_SAMPLE_TOKENS = 1000
_LONG_PROMPT_TOKENS = 100_000  # No listed price changes with length below this.


def rates(model: Model) -> Price | None:
    """Today's prices for a prompt of ordinary length, or None when they are unknown."""
    if model.price or not model.quirks.price_list:
        return model.price
    return _listed_rates(model.quirks.price_list, model.id, datetime.now(UTC).toordinal())


def cost_nanousd(model: Model, usage: Usage | None, billed: int | None) -> int | None:
    if billed is not None and not (model.price and usage):
        return billed
    price = rates(model)
    if price is None or usage is None:
        return 0 if price and not (price.input or price.output) else None
    price_list = model.quirks.price_list
    unusual = usage.service_tier or usage.input_tokens > _LONG_PROMPT_TOKENS
    if unusual and price_list and not model.price:
        return round(_listed_usd(price_list, model.id, usage) * 1e9)
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    per_million = (
        max(0, usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return round(per_million * NANOUSD_PER_TOKEN)


@lru_cache(maxsize=1024)
def _listed_rates(price_list: str, model_id: str, day: int) -> Price | None:
    """Kept for a `day`, since asking the list costs more than all the rest of a reply."""
    some = _SAMPLE_TOKENS
    samples = (Usage(some, 0), Usage(0, some), Usage(some, 0, some), Usage(some, 0, 0, some))
    try:
        return Price(
            *(round(_listed_usd(price_list, model_id, usage) * 1e6 / some, 9) for usage in samples)
        )
    except LookupError:
        return None


def _listed_usd(price_list: str, model_id: str, usage: Usage) -> float:
    import genai_prices

    cached = usage.cache_read_tokens + usage.cache_write_tokens
    counts = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, cached),  # It raises on counts that do not add up.
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    context = {"service_tier": usage.service_tier} if usage.service_tier else None
    priced = genai_prices.calc_price(
        counts, model_id, provider_id=price_list, price_context=context
    )
    return float(priced.total_price)
