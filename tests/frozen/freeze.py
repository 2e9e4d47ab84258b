"""Makes the fixtures of a new format: `python -m tests.frozen.freeze tests/frozen/format-N`.

Put suites in that folder's `suites` first. Run it on the oldest Redis that evalq supports, whose
files every later one can read.
"""

import csv
import io
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from redis import Redis

from evalq.runner.local.private_redis import PrivateRedis
from tests.frozen.interface import MODELS, flags, json_shapes, keys, metrics, python, routes
from tests.support.command import Evalq
from tests.support.waiting import until


def freeze(frozen):
    assert not (frozen / "home").exists(), "a format that is frozen is never made again"
    with TemporaryDirectory() as folder:
        evalq = Evalq(folder)
        shutil.copytree(frozen / "suites", evalq.folder / "suites")
        try:
            _store_runs(evalq, frozen)
            interface = {"flags": flags(), "metrics": metrics(), "json": json_shapes(evalq)}
            interface |= {"routes": routes(), "python": python()}
        finally:
            evalq.close()
    for name, content in {"interface": interface, "keys": keys()}.items():
        (frozen / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def _store_runs(evalq, frozen):
    names = sorted(path.name for path in (frozen / "suites").iterdir())
    for suite in names:
        evalq("run", f"suites/{suite}", "--simulate", MODELS, f"--name={suite}")
    evalq("duel", "on-call", "--simulate", "--judge=sim/judge", "--limit=2", "--name=duel")
    drawn = csv.DictReader(io.StringIO(evalq("label", "on-call", "--sample=2").stdout))
    labels = (json.dumps(row | {"label": number % 2}) for number, row in enumerate(drawn))
    evalq("label", "on-call", evalq.write("labels.jsonl", "\n".join(labels)))
    rows = [row for name in (*names, "duel") for row in evalq.rows(name)]
    unfinished = ("--name=paused", "--repeats=2", "--budget=0")
    evalq("run", "suites/receipts", "--simulate", MODELS, *unfinished, status=3)
    spent = {run["run"]: run["spent_usd"] for run in evalq.json("runs")}
    (frozen / "spent.json").write_text(json.dumps(spent, indent=1) + "\n")
    (frozen / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for name in ("receipts", "on-call"):
        evalq("cache", "export", name, frozen / f"{name}.evalq")
    with Redis.from_url(PrivateRedis(evalq.home).url) as redis:
        redis.bgrewriteaof()  # Keeps the data, and drops the history of commands.
        until(lambda: not redis.info("persistence")["aof_rewrite_in_progress"])
    evalq("down")
    for folder in ("redis/appendonlydir", "replies"):
        shutil.copytree(evalq.home / folder, frozen / "home" / folder)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
