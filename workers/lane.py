"""What one worker keeps about a lane: its model, how to reach it, and when to ask for jobs."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from evalq.providers.clock import next_midnight
from evalq.providers.keys import digest
from evalq.providers.kinds import kind_of
from evalq.providers.model import NO_PROTOCOL, Access, App, Limits, Model, Price
from evalq.providers.prices import (
    LONG_PROMPT_TOKENS,
    NANOUSD_PER_TOKEN,
    dearest_rates,
    price_period,
)
from evalq.workers.job import Role
from evalq.workers.steps import Router
from evalq.workers.store.queue import LongPrompt, StatedLimit, Terms
from evalq.workers.store.state import Hold

# Until a lane has seen a bill, each call also reserves this much input beyond its estimate, since a
# gateway's own system prompt, or a provider's way of counting images, shows only in the bill.
UNSEEN_INPUT_TOKENS = 100_000
_BATCH_LASTS_S = 86_400


@dataclass
class ServedLane:
    router: Router
    model: Model
    access: Access
    terms: Terms
    index: int
    role: Role
    ask_at: float = 0.0
    hold: Hold = "idle"
    period: int = field(
        default_factory=price_period
    )  # The price period in which `terms` were made.

    @classmethod
    def open(cls, router: Router, index: int, access: Access) -> "ServedLane":
        model = router.run.lane_models[index]
        if access.price and not model.price:  # The user has given it a price since the run began.
            model = msgspec.structs.replace(model, price=access.price)
        role = router.run.lane_roles[index]
        batched = router.run.batches(model) and role in ("model", "judge")
        terms = _terms(router.run.lane_id(index), model, access, batched)
        return cls(router, model, access, terms, index, role)

    @cached_property
    def waits_for_calls(self) -> bool:
        return kind_of(self.model).waits_for_calls

    def names(self, call_key: str) -> dict[str, str]:
        """The fields that identify a call in each of its log lines."""
        return {"run": self.router.run.name, "model": self.model.name, "key": call_key}

    def todays_terms(self) -> Terms:
        """The lane's limits and prices, renewed when the date or the hour may have changed them."""
        if self.period != (period := price_period()):
            self.period = period
            self.terms = _terms(self.terms.lane, self.model, self.access, self.terms.batched)
        return self.terms


def reservation_rates(
    model: Model, within_s: float = 0, *, long_prompt: bool = False
) -> tuple[float, float]:
    """The most that one input token can cost, and that a whole output can, in nano-dollars."""
    price = dearest_rates(model, within_s, long_prompt=long_prompt)
    if price is None:
        return 0.0, 0.0
    dearest_input = max(price.input, price.cache_write or 0)
    output_cap = model.params.max_output_tokens or 0
    return dearest_input * NANOUSD_PER_TOKEN, price.output * NANOUSD_PER_TOKEN * output_cap


def _long_prompt(model: Model, within_s: float) -> LongPrompt | None:
    usual, long = (reservation_rates(model, within_s, long_prompt=each) for each in (False, True))
    factors = (dear / rate if rate else 1 for dear, rate in zip(long, usual, strict=True))
    return None if long == usual else LongPrompt(LONG_PROMPT_TOKENS, *factors)


def _account(model: Model, access: Access) -> str:
    """Names the account that limits belong to, by a hash too short to reveal its API key."""
    parts = [model.base_url, access.api_key or "", *map(":".join, sorted(access.headers.items()))]
    return digest("".join(parts).encode())[:8]


def _terms(lane: str, model: Model, access: Access, batched: bool) -> Terms:
    if agent := model.agent:
        # An episode is like a function that costs nothing. Its calls pay, in a lane of their own.
        as_function = App("python", (), "")
        model = Model(
            model.name, "agent", NO_PROTOCOL, agent.address, "", price=Price(0, 0), app=as_function
        )
    provider = f"{model.provider}:{_account(model, access)}"
    kind, stated = kind_of(model), msgspec.structs.asdict(access.limits)
    gates = [StatedLimit(f"{provider}:{access.pool}", True, **stated, eager=kind.is_function)]
    if access.provider_limits != Limits():
        gates.append(StatedLimit(provider, False, **msgspec.structs.asdict(access.provider_limits)))
    lasts_s = _BATCH_LASTS_S if batched else access.timeout_s
    input_nanousd, output_cap_nanousd = reservation_rates(model, lasts_s)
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
        states_its_cost=kind.reports_its_cost and model.price != Price(0, 0),
        unseen_tokens=0 if kind.reports_its_cost else UNSEEN_INPUT_TOKENS,
        long_prompt=_long_prompt(model, lasts_s),
    )
