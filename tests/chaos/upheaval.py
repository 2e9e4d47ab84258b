"""A store of format 1 is migrated and pruned, while the command or Redis is killed mid-move."""

import asyncio
import random
import time
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec

from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.runs.results.readings import graded_page, graded_pages
from evalq.runner.runs.results.rows import to_row
from evalq.runner.runs.snapshot import load_run
from evalq.workers.store import cache, runs
from evalq.workers.store.connection import Store
from tests.support.harness import NO_BUDGET, harness

_REPLY_CHARACTERS = 20_000
_FORMAT_2_ONLY = ("moves", "unmoved", "files", "file-uses", "item:*")


@dataclass
class Upheaval:
    kills: int = 0  # Those that came before the command had ended.
    redis_kills: int = 0
    stray_files: int = 0  # Each is from a kill between writing a file and telling Redis.
    breaches: list[str] = field(default_factory=list)

    def require(self, holds, breach):
        if not holds:
            self.breaches.append(breach)


def upheaval(seed, items=3000, kills=6):
    found, draw = Upheaval(), random.Random(seed)
    with harness() as at:
        client, place = at.redis.client, at.evalq.folder / "replies"
        at.serve({"m": {"noise_characters": _REPLY_CHARACTERS}})
        lines = [f"{draw.randbytes(300).hex()},yes\n" for _ in range(items)]
        for name, its_lines in (("old", lines), ("kept", lines[::2])):
            suite = at.evalq.write(f"{name}.csv", "prompt,target\n" + "".join(its_lines))
            at.evalq("run", suite, "--models=lab/m", "--grade=exact", f"--name={name}", NO_BUDGET)
        asyncio.run(_as_format_1(at.redis))
        for file in place.glob("*/*"):
            file.unlink()
        rows = {name: asyncio.run(_rows(at.redis.url, name)) for name in ("old", "kept")}

        def strike(command, count, names):
            for _ in range(count):
                if not _kill_in_a_move(at, place, draw, found, command):
                    break
                for name in names:
                    same = asyncio.run(_rows(at.redis.url, name)) == rows[name]
                    found.require(same, f"{name} changed in a kill of `{' '.join(command)}`")

        strike(("cache", "move"), kills, ("old", "kept"))
        at.evalq("cache", "move")
        held = sum(client.memory_usage(name, samples=0) for name in client.scan_iter())
        found.require(held < 1000 * (items + items // 2), f"the migration left {held:,} bytes")
        found.require(asyncio.run(_rows(at.redis.url, "old")) == rows["old"], "old has changed")
        found.stray_files = len(list(place.glob("*/*.zst"))) - client.hlen("evalq:files")
        # As if the killed had expired: they would keep the prune from beginning for an hour.
        client.delete("evalq:cache-users")
        prune = ("cache", "prune", "--keep=1", "--yes")
        strike(prune, kills // 3, ("kept",))
        at.evalq(*prune)

        stats = at.evalq.json("cache", "stats")
        on_disk = sum(file.stat().st_size for file in place.glob("*/*.zst"))
        found.require(stats["replies"] == items // 2, "the prune kept the wrong replies")
        found.require(on_disk == stats["file_bytes"] < stats["reply_bytes"], "space was not freed")
        found.require(asyncio.run(_rows(at.redis.url, "kept")) == rows["kept"], "kept has changed")
        at.evalq("run", "kept.csv", "--models=lab/m")
        found.require(at.simulator.total("billed_calls") == items, "a reply was bought again")
    return found


def _kill_in_a_move(at, place, draw, found, command):
    """Soon after one of its files appears. Returns False if it has ended first."""
    before, wanted = set(place.glob("*/*.zst")), draw.randint(1, 2)
    process = at.evalq.start(*command)
    while process.poll() is None and len(set(place.glob("*/*.zst")) - before) < wanted:
        time.sleep(0.001)
    time.sleep(draw.choice((0, 0, 0.01, 0.1)))
    if process.poll() is not None:
        at.evalq.finish(process)
        return False
    if draw.random() < 0.3:
        at.redis.kill()
        at.redis.start()
        found.redis_kills += 1
    else:
        process.kill()
    at.evalq.finish(process, None)
    found.kills += 1
    return True


async def _rows(url, name):
    """A hash of them all, with their replies, grades and items."""
    digest = sha256()
    async with Store(url) as store:
        stored = await load_run(store, name)
        async for page in graded_pages(store, stored):
            digest.update(msgspec.json.encode([(to_row(stored, r), r.item) for r in page]))
    return digest.digest()


async def _as_format_1(redis):
    """Lays the store out as the first release did: every value, item and grade whole in Redis."""
    client = redis.client
    async with Store(redis.url) as store:
        for name in await runs.names(store):
            stored = await load_run(store, name)
            async for page, entries in stored.pages(store):
                grader = SuiteGrader(stored.snapshot.spec)
                readings = await graded_page(store, stored, page, entries, grader)
                grades = {each.place.number: each.grade for each in readings}
                client.hset(f"evalq:grades:{name}", page, msgspec.msgpack.encode(grades))
            items = await runs.get_items(store, name, 0, stored.snapshot.item_count)
            client.pipeline().delete(key := f"evalq:items:{name}").rpush(key, *items).execute()
        for kind in ("reply", "blob"):
            hashes = [key.decode().rpartition(":")[2] for key in client.keys(f"evalq:{kind}:*")]
            # One command for all can outlast the client's timeout on a busy machine.
            for name, data in (await cache.get(store, kind, hashes)).items():
                client.set(f"evalq:{kind}:{name}", data)
    client.delete(*(key for kind in _FORMAT_2_ONLY for key in client.keys(f"evalq:{kind}")))
    client.set("evalq:format", 1)
