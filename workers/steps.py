"""Which call a reading needs next: a pure function of its task and its replies so far.

The planner walks it over the cache, and a worker applies it to each new reply.
"""

from collections.abc import Sequence
from typing import NamedTuple

from evalq.providers.keys import call_key, model_digest, prompt_digest
from evalq.providers.messages import Hint, Prompt, Reply
from evalq.providers.tokens import input_tokens
from evalq.workers.conversation import continued
from evalq.workers.job import Job, Run, Task, Verdict
from evalq.workers.judging import judge_hint, judge_prompt, needs_verdicts, read_verdicts
from evalq.workers.replies import without_reasoning
from evalq.workers.scenario import replay

JUDGE_ASKS = 3  # At a time: `resume` allows as many again.
NO_VERDICT = f"judge: {JUDGE_ASKS} replies in a row held no verdict"


class Call(NamedTuple):
    prompt: Prompt
    hint: Hint | None = None
    # Counts the judge's asks from 0. It takes the repeat's place in the key, so that a re-ask
    # does not replay the cache. None on a call to the model under test.
    judge_ask: int | None = None

    @property
    def needs_resume(self) -> bool:
        return bool(self.judge_ask) and (self.judge_ask or 0) % JUDGE_ASKS == 0


def answer_count(task: Task, replies: Sequence[Reply]) -> int:
    """How many of a reading's replies are the model's. The rest are its judge's."""
    return len(replay(task.scenario, replies).turns) if task.scenario else min(len(replies), 1)


def verdicts(task: Task, replies: Sequence[Reply]) -> list[Verdict] | None:
    if task.rubric is None or len(replies) == answer_count(task, replies):
        return None
    return read_verdicts(replies[-1].text, task.rubric)


def next_call(task: Task, replies: Sequence[Reply], *, queued: bool = False) -> Call | None:
    """A call that is `queued` is made, also if an earlier release found it needed and this not."""
    if not replies:
        return Call(task.prompt, task.hint)
    answer, asks = replies[0], len(replies) - 1
    if task.scenario:
        play = replay(task.scenario, replies)
        if play.answer is None:
            return Call(continued(task.prompt, play), task.hint)
        answer, asks = play.answer, len(replies) - len(play.turns)
    if task.rubric is None:
        return None
    answer = without_reasoning(answer)
    if not queued and (verdicts(task, replies) or not needs_verdicts(answer, task.rubric)):
        return None
    prompt = judge_prompt(task.prompt, task.rubric, answer.text)
    return Call(prompt, judge_hint(task.rubric, answer.text), judge_ask=asks)


class RoutedCall(NamedTuple):
    """A call, placed in a run."""

    lane: int
    key: str
    call: Call


class Router:
    """Gives the calls of one run their lanes and keys."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._models = run.lane_models
        self._model_digests = [
            {typed: model_digest(model, typed) for typed in (False, True)} for model in self._models
        ]
        self._last_prompt: tuple[Prompt | None, str] = (None, "")

    def next_step(
        self, task: Task, reading: int, repeat: int, replies: Sequence[Reply]
    ) -> RoutedCall | None:
        call = next_call(task, replies)
        if call is None:
            return None
        if call.judge_ask is None:
            lane = reading % len(self.run.models)
        elif self.run.judge:
            lane, repeat = len(self.run.models), call.judge_ask
        else:
            return None
        model = self._model_digests[lane][bool(call.prompt.schema or call.prompt.tools)]
        key = call_key(model, self._digest(call.prompt), repeat, self.run.salt)
        return RoutedCall(lane, key, call)

    def job(
        self,
        step: RoutedCall,
        reading: int,
        task: str,
        repeat: int,
        trail: Sequence[str],
        attempts: int,
    ) -> Job:
        tokens = input_tokens(self._models[step.lane], step.call.prompt)
        return Job(reading, step.key, task, tokens, repeat, tuple(trail), attempts)

    def _digest(self, prompt: Prompt) -> str:
        # The planner asks about one prompt for every model in a row.
        if self._last_prompt[0] is not prompt:
            self._last_prompt = (prompt, prompt_digest(prompt))
        return self._last_prompt[1]
