"""Which call a reading needs next: a pure function of its task and its replies so far.

The planner walks it over the cache, and a worker applies it to each new reply.
"""

from collections.abc import Sequence

import msgspec
from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from evalq.providers.keys import call_key, digest, model_digest, prompt_digest
from evalq.providers.kinds import kind_of
from evalq.providers.messages import Hint, Prompt, Reply
from evalq.providers.tokens import input_tokens
from evalq.workers.conversation import Dialogue
from evalq.workers.job import Job, Run, Task, Verdict
from evalq.workers.judging import (
    answer_text,
    episode_text,
    filled_in,
    judge_task,
    last_verdicts,
    needs_verdicts,
)
from evalq.workers.replies import without_reasoning
from evalq.workers.second_ask import HIGHER_CAP, is_cut_off, standing_replies

JUDGE_ASKS = 3  # How often a judge is asked for a verdict. Each `resume` allows as many more.
NO_VERDICT = f"judge: {JUDGE_ASKS} replies in a row held no verdict"

_DIALOGUES_KEPT = 4096  # More than a page of readings, or a worker's calls in flight.


class Call(Struct, frozen=True):
    prompt: Prompt
    hint: Hint | None = None
    # How often the judge was asked before, or None for a call to the model under test. It is part
    # of the cache key, so that asking again does not return the same cached reply.
    judge_ask: int | None = None
    second_ask: bool = False  # The call before it, made again with a higher output cap.

    @property
    def is_judges(self) -> bool:
        return self.judge_ask is not None

    @property
    def needs_resume(self) -> bool:
        if not self.judge_ask or self.second_ask:
            return False
        return self.judge_ask % JUDGE_ASKS == 0


def answer_count(task: Task, replies: Sequence[Reply]) -> int:
    """How many of a reading's replies are the model's. The rest are its judge's."""
    if not task.has_many_turns:
        return min(1, len(replies))
    return len(Dialogue(task).follow(replies).replies)


def verdicts(task: Task, replies: Sequence[Reply]) -> list[Verdict] | None:
    judges = replies[answer_count(task, replies) :]
    return last_verdicts(judges, task.rubric) if task.rubric else None


def _is_finished(dialogue: Dialogue, replies: Sequence[Reply]) -> bool:
    """Whether the model has answered, and a judge has given its verdicts or is not needed."""
    if dialogue.answer is None or not dialogue.task.rubric:
        return dialogue.answer is not None
    answer = without_reasoning(dialogue.answer)
    if not (rubric := filled_in(dialogue.task.rubric, answer.extra)):
        return True
    judged = last_verdicts(replies[len(dialogue.replies) :], rubric)
    return bool(judged) or not needs_verdicts(answer, rubric)


def _call_after(dialogue: Dialogue, replies: Sequence[Reply]) -> Call:
    """The model's next turn or, once it has answered, the question for the judge."""
    task = dialogue.task
    if dialogue.answer is None:
        return Call(dialogue.prompt, task.hint)
    answer, asks = without_reasoning(dialogue.answer), len(replies) - len(dialogue.replies)
    rubric = task.rubric and filled_in(task.rubric, answer.extra)
    assert rubric, "a reading with nothing to judge is finished"
    question = dialogue.prompt if task.turns else task.prompt
    if task.prompt.episode and answer.steps:
        text = episode_text(answer)
    else:
        text = answer.text if task.scenario else answer_text(answer)
    judging = judge_task(rubric)
    return Call(judging.prompt(question, text), judging.hint(text), judge_ask=asks)


def _conversation_id(task: Task) -> str:
    """Any change to what the user will say gives a new one, so an app never meets an old half."""
    said = task.prompt, task.turns, task.scenario, (task.item or {}).get("id")
    return digest(msgspec.json.encode(said))


class RoutedCall(Struct, frozen=True):
    """A call with the lane and the cache key that it has in a run."""

    lane: int
    key: str
    call: Call
    digest: str  # The hash of its prompt.
    repeat: int


class Router:
    """Gives the calls of one run their lanes and cache keys."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.lane_ids = frozenset(run.lane_ids)
        self._models = run.lane_models
        self._kinds = list(map(kind_of, run.models))
        self._model_digests = [
            {typed: model_digest(model, typed) for typed in (False, True)} for model in self._models
        ]
        self._last_prompt: tuple[Prompt | None, str] = (None, "")
        self._dialogues: LRUCache[int, Dialogue] = LRUCache(_DIALOGUES_KEPT)

    def call_of_job(self, task: Task, reading: int, replies: Sequence[Reply]) -> Call:
        """The call that a job stands for. `next_step` found it needed when the job was queued."""
        if not replies and task.item is None:
            return Call(task.prompt, task.hint)
        return self._call(reading, *self._followed(task, reading, replies))

    def _followed(
        self, task: Task, reading: int, replies: Sequence[Reply]
    ) -> tuple[Dialogue, Sequence[Reply]]:
        """Raises NoReplyError if an app's stored response holds no reply."""
        kind = self._kinds[reading % len(self._kinds)]
        replies = list(map(kind.reply_in, standing_replies(replies)))
        if task.has_many_turns:
            return self._dialogue(task, reading, replies), replies
        return Dialogue(task).follow(replies), replies

    def _call(self, reading: int, dialogue: Dialogue, replies: Sequence[Reply]) -> Call:
        call = _call_after(dialogue, replies)
        task, kind = dialogue.task, self._kinds[reading % len(self._kinds)]
        if call.is_judges or task.item is None or task.prompt.episode:
            return call
        item = task.item if kind.takes("item") else None
        session = _conversation_id(task) if kind.takes("session") else None
        return replace(call, prompt=replace(call.prompt, item=item, session=session))

    def next_step(
        self, task: Task, reading: int, repeat: int, replies: Sequence[Reply]
    ) -> RoutedCall | None:
        if replies and is_cut_off(replies[-1]):
            last = self._next_step(task, reading, repeat, replies[:-1])
            if last and self._models[last.lane].default_cap:
                again = replace(last.call, second_ask=True)
                return self._routed(again, last.digest, last.lane, last.repeat)
        return self._next_step(task, reading, repeat, replies)

    def _next_step(
        self, task: Task, reading: int, repeat: int, replies: Sequence[Reply]
    ) -> RoutedCall | None:
        lane = reading % len(self.run.models)
        if not (task.rubric or task.scenario or task.turns or self._kinds[lane].stores_responses):
            if replies:
                return None
            only = Call(task.prompt, task.hint)
            return self._routed(only, self._digest(only.prompt), lane, repeat)
        dialogue, standing = self._followed(task, reading, replies)
        if _is_finished(dialogue, standing):
            self._dialogues.pop(reading, None)
            return None
        call = self._call(reading, dialogue, standing)
        if call.judge_ask is not None:
            if not self.run.judge:
                return None
            lane, repeat = len(self.run.models), call.judge_ask
        if task.has_many_turns and replies and call.judge_ask is None:
            prompt = dialogue.digest.of(call.prompt)
        else:
            prompt = self._digest(call.prompt)
        return self._routed(call, prompt, lane, repeat)

    def _routed(self, call: Call, prompt: str, lane: int, repeat: int) -> RoutedCall:
        return RoutedCall(lane, self.key(lane, call, prompt, repeat), call, prompt, repeat)

    def key(self, lane: int, call: Call, prompt: str, repeat: int, salted: bool = True) -> str:
        """A call's cache key. `prompt` is the digest of its prompt."""
        model = self._model_digests[lane][bool(call.prompt.schema or call.prompt.tools)]
        if call.second_ask:
            model = f"{model}:{HIGHER_CAP}"
        salt = self._models[lane].salt or self.run.salt
        return call_key(model, prompt, repeat, salt if salted else "")

    def job(
        self,
        step: RoutedCall,
        reading: int,
        task: str,
        repeat: int,
        trail: Sequence[str],
        attempts: int,
    ) -> Job:
        model, replaces = self._models[step.lane], None
        tokens = input_tokens(model, step.call.prompt)
        cap = HIGHER_CAP if step.call.second_ask else None
        if self.run.salt and not model.salt:
            replaces = self.key(step.lane, step.call, step.digest, step.repeat, salted=False)
        return Job(reading, step.key, task, tokens, repeat, tuple(trail), attempts, cap, replaces)

    def _dialogue(self, task: Task, reading: int, replies: Sequence[Reply]) -> Dialogue:
        """Goes on from the reading's last step, so that a long one takes linear time."""
        known = self._dialogues.get(reading)
        if known is None or not known.is_start_of(task, replies):
            known = self._dialogues[reading] = Dialogue(task)
        return known.follow(replies)

    def _digest(self, prompt: Prompt) -> str:
        # The planner asks about one prompt for every model in a row.
        if self._last_prompt[0] is not prompt:
            self._last_prompt = (prompt, prompt_digest(prompt))
        return self._last_prompt[1]
