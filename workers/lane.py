"""A lane as one worker serves it: its model, today's access to it, and when to ask again."""

from dataclasses import dataclass, field

import msgspec

from evalq.providers.clock import next_midnight
from evalq.providers.keys import digest
from evalq.providers.model import Access, Limits, Model
from evalq.providers.prices import NANOUSD_PER_TOKEN, price_period, rates
from evalq.workers.steps import Router
from evalq.workers.store.queue import StatedLimit, Terms
from evalq.workers.store.state import Hold


@dataclass
class ServedLane:
    router: Router
    model: Model
    access: Access
    terms: Terms
    ask_at: float = 0.0
    hold: Hold = "idle"
    period: int = field(default_factory=price_period)  # That of its terms.

    @classmethod
    def open(cls, router: Router, index: int, access: Access) -> "ServedLane":
        model = router.run.lane_models[index]
        terms = _terms(router.run.lane_id(index), model, access, router.run.batches(model))
        return cls(router, model, access, terms)

    @property
    def judges(self) -> bool:
        return self.terms.lane == self.router.run.lane_id(len(self.router.run.models))

    def names(self, call_key: str) -> dict[str, str]:
        """What each line in the log of a call carries."""
        return {"run": self.router.run.name, "model": self.model.name, "key": call_key}

    def todays_terms(self) -> Terms:
        """Quotas change with the date, and prices also with the hour."""
        if self.period != (period := price_period()):
            self.period = period
            self.terms = _terms(self.terms.lane, self.model, self.access, self.terms.batched)
        return self.terms


def reservation_rates(model: Model) -> tuple[float, float]:
    """In nano-dollars: the most that an input token can cost, and that the output can."""
    price = rates(model)
    if price is None:
        return 0.0, 0.0
    dearest_input = max(price.input, price.cache_write or 0)
    output_cap = model.params.max_output_tokens or 0
    return dearest_input * NANOUSD_PER_TOKEN, price.output * NANOUSD_PER_TOKEN * output_cap


def _account(model: Model, access: Access) -> str:
    """Limits belong to an account, which its key and headers stand for. 32 bits tell no key."""
    parts = [model.base_url, access.api_key or "", *map(":".join, sorted(access.headers.items()))]
    return digest("".join(parts).encode())[:8]


def _terms(lane: str, model: Model, access: Access, batched: bool) -> Terms:
    provider = f"{model.provider}:{_account(model, access)}"
    stated = msgspec.structs.asdict(access.limits)
    is_function = model.app is not None and model.app.kind == "python"
    gates = [StatedLimit(f"{provider}:{access.pool}", True, **stated, eager=is_function)]
    if access.provider_limits != Limits():
        gates.append(StatedLimit(provider, False, **msgspec.structs.asdict(access.provider_limits)))
    input_nanousd, output_cap_nanousd = reservation_rates(model)
    quirks = model.quirks
    return Terms(
        lane=lane,
        gates=tuple(gates),
        max_attempts=access.max_attempts,
        timeout_ms=round(access.timeout_s * 1000),
        day_ends_at=round(next_midnight(quirks.quota_timezone) * 1000),
        input_nanousd=input_nanousd,
        output_cap_nanousd=output_cap_nanousd,
        cap_bounds_cost=quirks.cap_bounds_cost,
        elastic=quirks.elastic,
        cap_tokens=model.params.max_output_tokens,
        counts=quirks.tpm_counts,
        batched=batched,
        states_its_cost=model.app is not None,
    )
