"""What one lane's missing calls would cost, judging by what that model was billed before."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalq.providers.messages import Prompt, Reply
from evalq.providers.model import Model, Price
from evalq.providers.prices import assumed_rates, rates
from evalq.providers.tokens import input_tokens
from evalq.runner.runs.planning import guesses
from evalq.workers.lane import UNSEEN_INPUT_TOKENS, reservation_rates
from evalq.workers.store.state import Lane

_CALLS_AT_ONCE_WANTED = 16
_PROMPTS_COMPARED = 64


@dataclass
class Seen:
    """Readings that a model has answered on this suite, or calls that a judge has."""

    count: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    # Each first prompt beside all the input that was billed, which covers any later turns.
    inputs: list[tuple[Prompt, int]] = field(default_factory=list)

    def add(self, prompt: Prompt | None, replies: Sequence[Reply]) -> None:
        usages = [reply.usage for reply in replies if reply.usage]
        if not usages:
            return
        self.count += 1
        self.output_tokens += sum(usage.output_tokens for usage in usages)
        self.reasoning_tokens += sum(usage.reasoning_tokens for usage in usages)
        if prompt and len(self.inputs) < _PROMPTS_COMPARED:
            self.inputs.append((prompt, sum(usage.input_tokens for usage in usages)))

    def add_lane(self, earlier: Lane) -> None:
        """From the counters of an earlier run, whose prompts may have been others."""
        if earlier.output_tokens:
            calls = earlier.calls.get("reply", 0)
            self.count += min(calls, earlier.answered - earlier.cached) or calls
            self.output_tokens += earlier.output_tokens


@dataclass
class LanePlan:
    model: Model
    batched: bool = False
    readings: int = 0
    cached: int = 0
    calls: int = 0  # The first that each reading lacks. Later turns are in their tokens.
    later_turns: float = 0  # A guess, for tool loops of which none has been seen.
    input_tokens: int = 0  # By the vendor's rules, as far as they are published.
    answer_tokens: int = 0  # A guess from the prompts, for want of a reply that has been seen.
    seen: Seen = field(default_factory=Seen)
    may_end_at_once: bool = False  # An episode may have none of its `later_turns`.

    def add_call(self, prompt: Prompt, later_turns: float = 0) -> None:
        self.calls += 1
        self.later_turns += later_turns
        self.input_tokens += input_tokens(self.model, prompt)
        self.answer_tokens += guesses.answer_tokens(prompt)

    @property
    def answer_tokens_each(self) -> float:
        if self.seen.count:
            return (self.seen.output_tokens - self.seen.reasoning_tokens) / self.seen.count
        return self.answer_tokens / (self.calls or 1)

    @property
    def output_tokens(self) -> float:
        return self.calls * self._output_tokens(self._usual_tokens)

    @property
    def estimated_usd(self) -> float | None:
        return self._usd(self._usual_tokens, self._price)

    @property
    def range_usd(self) -> tuple[float, float]:
        """Both ends are the estimate once replies have been seen, and 0 with no price."""
        few = min(guesses.FEW_TOKENS, self._usual_tokens)
        shortest = replace(self, later_turns=0) if self.may_end_at_once else self
        return shortest._usd(few, self._price) or 0.0, self._usd(
            self._many_tokens, self._price
        ) or 0.0

    @property
    def most_budgeted_usd(self) -> float:
        """The top of the range as the budget counts it, which may be at an assumed price."""
        return self._usd(self._many_tokens, self._price or assumed_rates(self.model)) or 0.0

    @property
    def reservation_usd(self) -> float:
        """Of an average call."""
        input_nanousd, output_cap_nanousd = reservation_rates(self.model)
        tokens = self.input_tokens / self.calls
        return (tokens * input_nanousd + output_cap_nanousd) * self._share / 1e9

    @property
    def first_wave_margin_usd(self) -> float:
        """What its calls also reserve if they all go in batches before any bill is seen."""
        tokens = self.calls * UNSEEN_INPUT_TOKENS if self.batched else 0
        return tokens * reservation_rates(self.model)[0] * self._share / 1e9

    @property
    def reserved_at_once_usd(self) -> float:
        """With as many calls in flight as it takes not to be slowed."""
        at_once = self.calls if self.batched else min(self.calls, _CALLS_AT_ONCE_WANTED)
        return at_once * self.reservation_usd

    @property
    def _share(self) -> float:
        return self.model.batch_share if self.batched else 1

    @property
    def _turns_each(self) -> float:
        return 1 + self.later_turns / (self.calls or 1)

    @property
    def _usual_tokens(self) -> float:
        """Of one turn."""
        visible = self.answer_tokens + self.later_turns * guesses.TOKENS_A_TOOL_CALL
        turns = self.calls + self.later_turns
        return visible / (turns or 1) + guesses.reasoning_tokens(self.model)

    @property
    def _many_tokens(self) -> float:
        return max(guesses.MANY_TOKENS, 2 * self._usual_tokens)

    def _output_tokens(self, guess: float) -> float:
        if self.seen.count:
            return self.seen.output_tokens / self.seen.count
        return self._turns_each * min(guess, self.model.params.max_output_tokens or math.inf)

    def _usd(self, guess: float, price: Price | None) -> float | None:
        if price is None:
            return None
        output_tokens = self.calls * self._output_tokens(guess)
        microusd = self.billed_input_tokens * price.input + output_tokens * price.output
        return microusd * self._share / 1e6

    @cached_property
    def _price(self) -> Price | None:
        """A cached repeat never loads the price list."""
        return rates(self.model) if self.calls else Price(0, 0)

    @cached_property
    def billed_input_tokens(self) -> float:
        compared = self.seen.inputs if self.calls else []
        counted = sum(input_tokens(self.model, prompt) for prompt, _ in compared)
        billed = sum(tokens for _, tokens in compared)
        if counted:
            return self.input_tokens * billed / counted
        added = self.later_turns * guesses.TOKENS_A_TOOL_TURN / 2
        return self._turns_each * (self.input_tokens + added)
