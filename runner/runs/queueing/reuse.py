"""Finds the replies that a stored run used, so that `--models run:NAME` gets exactly those."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from evalq.providers.apps.responses import NoReplyError
from evalq.providers.messages import Reply
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.runs.snapshot import ReadingPlace, StoredRun, load_run
from evalq.workers.asking import request_digest
from evalq.workers.job import Role, Run, Task
from evalq.workers.steps import RoutedCall, Router
from evalq.workers.store import cache, runs
from evalq.workers.store.connection import Store

# A call of a run, and the cache key of the reply that the run has for it. That is not the call's
# own key if the reply came from a `--fresh` run, from `run:NAME` or from an imported file.
AnsweredCall = tuple[RoutedCall, str]


async def named_replies(store: Store, run: Run) -> dict[str, str]:
    """For each call that a run named by `run:NAME` has made, the cache key of that run's reply.

    The calls are listed under the cache keys that they have in `run`.
    """
    found: dict[str, str] = {}
    router = Router(run)
    for name in {model.replies_from for model in run.lane_models if model.replies_from}:
        if not await runs.get_run(store, name):  # It has been pruned since.
            continue
        source = await load_run(store, name)
        if source.run.relayed:  # Its requests were another program's, so no suite makes them.
            continue
        roles = {role: lane for lane, role in enumerate(_roles(source.run))}
        lanes = {
            roles[role]: lane
            for lane, role in enumerate(_roles(run))
            if run.lane_models[lane].replies_from == name and role in roles
        }
        async for page in answered_calls(store, source):
            for step, key in page:
                if step.lane in lanes:
                    found[router.key(lanes[step.lane], step.call, step.digest, step.repeat)] = key
    return found


async def relayed_replies(store: Store, stored: StoredRun) -> dict[str, list[str]]:
    """For each request of a relay's run, the cache keys of its replies, in order."""
    found: dict[str, list[str]] = {}
    async for number, entries in stored.pages(store):
        places = list(stored.places(number, entries))
        records = await runs.get_readings(store, stored.name, [place.number for place in places])
        blobs = await cache.get_blobs(store, {place.task for place in places})
        for place, record in zip(places, records, strict=True):
            if record and record.trail:
                request = request_digest(cache.decode_task(blobs[place.task]))
                found.setdefault(request, []).append(record.trail[-1])
    return found


def _roles(run: Run) -> list[tuple[str, Role]]:
    """Each lane's model and role. One model can have a lane in each role."""
    return [(it.name, role) for it, role in zip(run.lane_models, run.lane_roles, strict=True)]


async def answered_calls(store: Store, stored: StoredRun) -> AsyncIterator[list[AnsweredCall]]:
    """Replays the run's readings, a page at a time."""
    router, grader = Router(stored.run), SuiteGrader(stored.snapshot.spec)
    async for number, entries in stored.pages(store):
        places = [place for place in stored.places(number, entries) if place.entry.tasks]
        if not places:
            continue
        records = await runs.get_progress(store, stored.name, [place.number for place in places])
        trails = [(place, each.trail) for place, each in zip(places, records, strict=True) if each]
        blobs = await cache.get_blobs(store, {place.task for place, _ in trails})
        tasks = {digest: cache.decode_task(data) for digest, data in blobs.items()}
        # No call depends on a reading's last reply, so that one need not be read.
        known = await cache.get_replies(store, {key for _, trail in trails for key in trail[:-1]})
        page: list[AnsweredCall] = []
        for place, trail in trails:
            replies = [known[key].reply for key in trail[:-1]]
            asked = [tasks[place.task]]
            if stored.snapshot.settles and replies:  # The trail may end with calls that settle it.
                asked.append(replace(asked[0], rubric=grader.settling_rubric(place.entry.item)))
            page += zip(_steps(router, place, asked, replies), trail, strict=False)
        yield page


def _steps(
    router: Router, place: ReadingPlace, tasks: Sequence[Task], replies: Sequence[Reply]
) -> Iterator[RoutedCall]:
    with suppress(NoReplyError):
        for count in range(len(replies) + 1):
            steps = (
                router.next_step(it, place.number, place.repeat, replies[:count]) for it in tasks
            )
            if not (step := next(filter(None, steps), None)):
                return
            yield step
