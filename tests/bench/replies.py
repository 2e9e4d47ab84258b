"""Long replies: what stays in Redis, and a run that is six times its memory."""

from tests.support.harness import MODELS, Figure, at_most, harness

REPLY_CHARACTERS = 30_000  # Random, and 64 different ones, so zstd saves only a quarter.
READINGS, LARGE_READINGS, REDIS_CAP_MB = 10_080, 100_000, 512
_GRADER = "--grade=exact"  # Its grades quote the whole reply, which is the hard case to store.


def figures():
    for models in (MODELS, MODELS[:1]):
        yield _kept_in_redis(models)
    # Each reply of a fresh run also leaves a pointer from the cache key that it replaces.
    yield _kept_in_redis(MODELS[:1], "--fresh", limit=0.75)
    yield from _larger_than_redis(MODELS[:20])


def _serve(at, models):
    at.serve({name: {"noise_characters": REPLY_CHARACTERS} for name in models})


def _kept_in_redis(models, *options, limit=None):
    """With one model, each reading has a prompt and an item of its own too."""
    with harness() as at:
        _serve(at, models)
        at.run(at.evalq.questions(1, "warm-up.csv"))  # Redis loads its scripts.
        before = _memory(at)["used_memory"]
        at.run(at.evalq.questions(READINGS // len(models)), _GRADER, *options)
        each_kb = (_memory(at)["used_memory"] - before) / READINGS / 1000
    found = f"{each_kb:.2f} kB, with {len(models)} model{'s' * (len(models) > 1)}"
    measure = " ".join(["Redis, a finished reading with a 30 kB reply", *options])
    return at_most(measure, found, each_kb, 0.7, " kB", limit)


def _larger_than_redis(models):
    with harness() as at:
        _serve(at, models)
        at.redis.client.config_set("maxmemory", REDIS_CAP_MB * 10**6)
        suite = at.evalq.questions(LARGE_READINGS // len(models))
        ran = at.run(suite, _GRADER)
        answered, peak_mb = (
            at.evalq.json("status")["answered"],
            _memory(at)["used_memory_peak"] / 1e6,
        )
        reported = at.timed("report", "--html=report.html")
        graded = sum(row["answered"] for row in at.evalq.json("report")["leaderboard"])
        repeated = at.run(suite, _GRADER)
        calls, stats = at.simulator.total("billed_calls"), at.evalq.json("cache", "stats")
    yield Figure(
        f"{LARGE_READINGS:,} of them, Redis capped at {REDIS_CAP_MB} MB",
        f"{answered:,} done, {graded:,} graded, {calls:,} calls",
        "all, once",
        answered == graded == calls == LARGE_READINGS,
    )
    replies_gb, files_gb = stats["reply_bytes"] / 1e9, stats["file_bytes"] / 1e9
    found = f"{peak_mb:.0f} MB, for {replies_gb:.2f} GB in {files_gb:.2f} GB of files"
    yield Figure("  Redis at its peak", found, f"≤ {REDIS_CAP_MB} MB", peak_mb <= REDIS_CAP_MB)
    for name, cost in (("run", ran), ("report", reported), ("cached repeat", repeated)):
        found = f"{cost.wall_s:.0f} s, {cost.cpu_s:.0f} s of CPU, {cost.peak_mb:.0f} MB at its peak"
        yield Figure(f"  the {name}", found)


def _memory(at):
    return at.redis.client.info("memory")
