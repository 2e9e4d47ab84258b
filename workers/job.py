"""The data that the queue moves: tasks, jobs and what becomes of them."""

from typing import Any, Literal

from msgspec.structs import replace

from evalq.providers.kinds import kind_of
from evalq.providers.messages import Hint, Prompt, Reply, ReplyStep, Value
from evalq.providers.model import Model, Params
from evalq.providers.whole_request import Refusal, WholeRequest
from evalq.workers.scenario import Scenario


class Rubric(Value, frozen=True):
    """The stored form of what a judge is asked about an answer. `judge_task` interprets it."""

    criteria: tuple[str, ...]  # Statements, each true or false of the answer.
    reference: str | None = None
    # A reply is not judged if it lacks a JSON object with these fields, or all of these patterns.
    fields: tuple[str, ...] | None = None
    patterns: tuple[str, ...] = ()
    scales: dict[int, dict[int, str]] = {}  # By a criterion's index, the meaning of each rating.
    extras: tuple[str, ...] = ()  # The names in a reply's `extra` that the criteria quote.
    rivals: tuple[str, ...] = ()  # The two replies of a duel's `Choosing`. Otherwise empty.
    # The number of its first criterion. Where a reading has two rubrics, no number is used twice.
    first: int = 1


class Task(Value, frozen=True):
    """All that it takes to get one item answered, by any model. Stored once, under its hash."""

    prompt: Prompt
    rubric: Rubric | None = None
    hint: Hint | None = None
    scenario: Scenario | None = None
    turns: tuple[str, ...] = ()  # The user's later messages, each sent after the model's reply.
    item: dict[str, Any] | None = None  # The item's columns, if an app of the run takes them.
    # These are only for a call that came through the relay. With a `request`, that is what is sent,
    # and `prompt` is its text for people to read.
    request: WholeRequest | None = None
    params: Params | None = None  # They replace the model's own.

    @property
    def has_many_turns(self) -> bool:
        return bool(self.scenario or self.turns)


class Verdict(Value, frozen=True):
    """A judge's finding on one criterion."""

    met: bool
    reason: str
    share: float | None = None  # On a scale: from 0 for its lowest rating to 1 for its highest.

    @property
    def grade(self) -> float:
        return float(self.met) if self.share is None else self.share


# What a lane's model does in a run. The last three are called by an app, by evalq's agent loop, and
# to play the user.
Role = Literal["model", "judge", "app", "agent", "user"]


class Callee(Value, frozen=True):
    """A model that is called on behalf of a reading. Its lane has calls but no readings."""

    model: Model
    role: Role


class Run(Value, frozen=True):
    """What workers need to know of a run. It never changes, except that it may gain lanes.

    Readings are numbered so that reading `n` belongs to model `n % len(models)`. A relay's run
    gains its models as they are called, so there each reading's record names its lane.
    """

    name: str
    suite: str
    created: float
    models: tuple[Model, ...]
    judge: Model | None = None
    salt: str = ""  # Random in a `--fresh` run. It joins the cache keys.
    batch: bool = False
    tags: dict[str, str] = {}  # The user's labels for the run, such as step=300.
    relayed: bool = False  # Another program makes its calls, and each call is one reading.
    callees: tuple[Callee, ...] = ()

    def batches(self, model: Model) -> bool:
        """Whether its calls go in batches. If it is unknown whether it has any, they are tried."""
        return self.batch and model.quirks.batch is not False

    @property
    def lane_models(self) -> tuple[Model, ...]:
        """The model of each lane: those under test, then the judge, then the callees."""
        judges = (self.judge,) if self.judge else ()
        return (*self.models, *judges, *(callee.model for callee in self.callees))

    @property
    def gains_lanes(self) -> bool:
        """Whether a copy of it that was read earlier may lack some of its callees."""
        return any(kind_of(model).waits_for_calls for model in self.models)

    @property
    def user(self) -> Model | None:
        """The model that plays the simulated user, if there is one."""
        return next((model.agent.user for model in self.models if model.agent), None)

    @property
    def called_models(self) -> tuple[Model, ...]:
        """The simulated user has no lane until its first call, but is known from the start."""
        return (*self.lane_models, self.user) if self.user else self.lane_models

    @property
    def lane_roles(self) -> tuple[Role, ...]:
        models: tuple[Role, ...] = tuple("model" for _ in self.models)
        judges: tuple[Role, ...] = ("judge",) if self.judge else ()
        return (*models, *judges, *(callee.role for callee in self.callees))

    def lane_of(self, name: str, role: Role) -> int | None:
        lanes = enumerate(zip(self.lane_models, self.lane_roles, strict=True))
        return next((at for at, (it, its) in lanes if (it.name, its) == (name, role)), None)

    @property
    def simulated(self) -> bool:
        """Whether all the models that it calls are simulated. If it calls none, all that it has."""
        models = self.called_models
        called = [model for model in models if kind_of(model).is_called]
        return bool(models) and all(model.simulated for model in called or models)

    @property
    def simulated_models(self) -> list[str]:
        return list(dict.fromkeys(model.name for model in self.called_models if model.simulated))

    @property
    def lane_ids(self) -> list[str]:
        return [self.lane_id(index) for index in range(len(self.lane_models))]

    def lane_id(self, index: int) -> str:
        """Callees are numbered apart, so that their ids stay the same if a judge is added."""
        callee = index - len(self.models) - bool(self.judge)
        return (
            f"{self.name}:+{callee}" if 0 <= callee < len(self.callees) else f"{self.name}:{index}"
        )


def run_of(lane_id: str) -> str:
    return lane_id.rpartition(":")[0]


class Bounds(Value, frozen=True):
    """What a call's worst case depends on, where its request differs from its lane's usual one."""

    input_tokens: int | None = None  # An estimate.
    output_tokens: int | None = (
        None  # Its output cap, times the number of replies that it asks for.
    )
    unseen_tokens: int = 0  # Input that the provider adds, such as a file or a search's results.
    price_factor: float | None = None  # 0 for a route that is free, and more for a dearer tier.


class Job(Value, frozen=True):
    """One call that a reading waits for."""

    reading: int
    key: str
    task: str  # The task's digest.
    input_tokens: int  # An estimate, for permits and the reservation.
    repeat: int = 0
    trail: tuple[str, ...] = ()  # The cache keys of the reading's earlier calls.
    attempts: int = 0  # How many attempts those calls took.
    cap: int | None = None  # A higher output cap, when a reply that was cut off is asked for again.
    replaces: str | None = None  # In a `--fresh` run, the cache key that later runs look for.
    # Replaces the task's rubric when the judge is asked about a reply that graders found unclear.
    settles: Rubric | None = None
    caller: str | None = None  # Who waits for it. Such a job is retried until its lane pauses.
    bounds: Bounds | None = None

    def with_its_rubric(self, task: Task) -> Task:
        return replace(task, rubric=self.settles) if self.settles else task


class Reading(Value, frozen=True):
    """How far a reading got. It is cached if it was answered with no attempt."""

    status: Literal["answered", "failed", "pending"]
    trail: tuple[str, ...] = ()
    attempts: int = 0
    error: str | None = None  # On an answered reading: why its judge could not be asked.
    lane: int | None = None  # Only in a relay's run.
    refusal: Refusal | None = None  # For the caller of a waited job that failed.
    steps: tuple[ReplyStep, ...] = ()  # What a failed episode or app had done. It has no reply.


class StoredReply(Value, frozen=True):
    """A reply as the cache keeps it."""

    reply: Reply
    cost_nanousd: int | None = None  # At the standard price; None when unknown.
    latency_ms: int | None = None
