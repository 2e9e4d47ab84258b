"""What the simulated provider does with a request, and the books that it keeps of it."""

import asyncio
import random
import time
from collections import Counter
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import NamedTuple

import msgspec

from evalq.providers.simulator import player
from evalq.providers.simulator.exchange import Level, Question, SimulatedAnswer
from evalq.providers.simulator.meters import Meter, meters_of
from evalq.providers.simulator.roster import Behaviour, Fault, roster

_PROMPTS_TRACKED = 50_000
_SHORTEST_CACHED_TOKENS = 1024


class Account(msgspec.Struct):
    """What the simulator has counted and billed for one model."""

    requests: int = 0
    billed_calls: int = 0
    cost_nanousd: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    billed_again: int = 0  # Calls whose prompt had been billed before.
    # Calls that were billed in full though no reply was sent: the time, and the end of the prompt.
    ran_on: list[tuple[float, str]] = []
    most_in_flight: int = 0
    in_flight: int = 0
    faults: Counter[str] = msgspec.field(default_factory=Counter)  # Includes refusals.
    first_request_at: float | None = None
    last_billed_at: float | None = None


class Ruling(NamedTuple):
    fault: Fault
    wait_s: float | None = None
    meter: Meter | None = None  # The limit that refused.


class SimulatedModel:
    def __init__(self, behaviour: Behaviour, meters: list[Meter], account: Account) -> None:
        self.behaviour, self.account, self._meters = behaviour, account, meters
        self.slots: AbstractAsyncContextManager[object] = (
            asyncio.Semaphore(behaviour.slots) if behaviour.slots else nullcontext()
        )
        self._random = random.Random(0)
        self._script = iter(behaviour.script)
        self._accepted = self._answers = 0
        self._opens_at: float | None = None
        self._quota_ends_at: float | None = None
        self._billed: set[int] = set()
        self._cached: set[int] = set()

    def rule(self, question: Question, api_key: str | None) -> Ruling:
        """Decides how to treat a request. One that is accepted counts against the rate limits."""
        behaviour, now = self.behaviour, time.monotonic()
        self.account.requests += 1
        self.account.first_request_at = self.account.first_request_at or time.time()
        if behaviour.api_key and api_key != behaviour.api_key:
            ruling = Ruling("bad_key")
        else:
            ruling = self._closure(now) or self._limit(question, now) or self.fault(question)
        if ruling.fault != "none":
            self.account.faults[ruling.fault] += 1
        return ruling

    def objection(self, question: Question) -> str | None:
        """The message of the 400 that this model gives to a request which others would accept."""
        behaviour, only = self.behaviour, self.behaviour.only_temperature
        if behaviour.refuses_schemas and question.schema:
            return "output_config.format: Extra inputs are not permitted"
        reasons_in_chat = question.in_chat and question.effort != "none"
        if behaviour.tools_need_responses and question.has_tools and reasons_in_chat:
            return (
                f"Function tools with reasoning_effort are not supported for {question.model} in "
                "/v1/chat/completions. Please use /v1/responses instead."
            )
        if only is not None and question.temperature not in (None, only):
            return f"invalid temperature: only {only:g} is allowed for this model"
        return None

    def fault(self, question: Question) -> Ruling:
        self._accepted += 1
        for text, fault in self.behaviour.poison.items():
            if any(text in said for said in question.texts):
                return Ruling(fault)
        if scripted := next(self._script, None):
            return Ruling(scripted)
        draw = self._random.random()
        for fault, chance in self.behaviour.faults.items():
            if (draw := draw - chance) < 0:
                return Ruling(fault)
        return Ruling("none")

    def latency_s(self) -> float:
        return self._random.uniform(*self.behaviour.latency_s)

    def answer(self, question: Question, fault: Fault, discount: float = 0.0) -> SimulatedAnswer:
        """Makes up the model's answer, and adds its cost to the account."""
        said = player.answer(self.behaviour, question, self._answers, self._random)
        self._answers += 1
        if fault == "truncate":
            player.truncate(said, question.cap or said.output_tokens)
        elif fault in ("gateway_timeout", "hang", "drip"):
            said.visible_tokens = (question.cap or said.output_tokens) - said.reasoning_tokens
            if len(self.account.ran_on) < _PROMPTS_TRACKED:
                self.account.ran_on.append((time.time(), "".join(question.texts)[-80:]))
        elif fault == "refuse":
            said.text, said.calls, said.refused = "I cannot help with that.", [], True
        if self.behaviour.caches_at_breakpoints:
            self._use_cache(question, said)
        self.bill(question, said, discount)
        return said

    def levels(self) -> list[Level]:
        now = time.monotonic()
        return [meter.level(now) for meter in self._meters] if self.behaviour.headers else []

    def _closure(self, now: float) -> Ruling | None:
        behaviour = self.behaviour
        self._opens_at = self._opens_at or now + behaviour.closed_for_s
        if now < self._opens_at:
            return Ruling("rate_limit", self._opens_at - now)
        if behaviour.quota is None or self._accepted < behaviour.quota:
            return None
        if behaviour.quota_lasts_s is None:
            return Ruling(behaviour.after_quota, 1)
        self._quota_ends_at = self._quota_ends_at or now + behaviour.quota_lasts_s
        if now < self._quota_ends_at:
            return Ruling(behaviour.after_quota, self._quota_ends_at - now)
        self._accepted, self._quota_ends_at = 0, None
        return None

    def _limit(self, question: Question, now: float) -> Ruling | None:
        if not self._meters:
            return None
        usage = self.behaviour.usage
        tokens = usage.input if usage else player.input_tokens(question)
        if self.behaviour.counts_cap:
            tokens = max(tokens, question.cap or 0)
        amounts = {"requests": 1, "tokens": tokens, "output-tokens": 0}
        for meter in self._meters:
            if meter.name == "tokens" and tokens > meter.per_minute:
                return Ruling("too_large")
            if wait_s := meter.wait_s(amounts[meter.name], now):
                return Ruling("rate_limit", wait_s, meter)
        for meter in self._meters:
            meter.take(amounts[meter.name])
        return None

    def _use_cache(self, question: Question, said: SimulatedAnswer) -> None:
        """A prefix is read only if an earlier request had a breakpoint exactly at its end."""
        texts = question.texts
        written_at = [*question.breakpoints, *([len(texts)] if question.caches_all else [])]
        for end in range(1, len(texts) + 1) if question.caches_all else written_at:
            prefix = Question(question.model, texts=texts[:end])
            tokens, identity = player.input_tokens(prefix), player.fingerprint(prefix)
            if identity in self._cached:
                said.cached_tokens, said.cache_write_tokens = tokens, 0
            elif end in written_at and tokens >= _SHORTEST_CACHED_TOKENS:
                self._cached.add(identity)
                said.cache_write_tokens = tokens - said.cached_tokens

    def bill(self, question: Question, said: SimulatedAnswer, discount: float = 0.0) -> None:
        account, price = self.account, self.behaviour.price
        cached_price = price.input if price.cached_input is None else price.cached_input
        microusd = (
            (said.input_tokens - said.cached_tokens - said.cache_write_tokens) * price.input
            + said.cache_write_tokens * (price.cache_write or price.input)
            + said.cached_tokens * cached_price
            + said.output_tokens * price.output
        )
        account.billed_calls += 1
        account.cost_nanousd += round(round(microusd * 1000) * (1 - discount))
        account.input_tokens += said.input_tokens
        account.output_tokens += said.output_tokens
        account.last_billed_at = time.time()
        prompt = player.fingerprint(question)
        if prompt in self._billed:
            account.billed_again += 1
        elif len(self._billed) < _PROMPTS_TRACKED:
            self._billed.add(prompt)
        for meter in self._meters:
            if meter.name == "output-tokens":
                meter.take(said.output_tokens)


class Provider:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.books: dict[str, Account] = {}
        self.models: dict[str, SimulatedModel] = {}
        self._pools: dict[str, list[Meter]] = {}
        for name, behaviour in roster().items():
            self.put(name, behaviour)

    def put(self, name: str, behaviour: Behaviour) -> None:
        """Adds or replaces a model. A replaced model keeps its account."""
        meters = meters_of(behaviour)
        if behaviour.pool:
            meters = self._pools.setdefault(behaviour.pool, meters)
        account = self.books.setdefault(name, Account())
        self.models[name] = SimulatedModel(behaviour, meters, account)
