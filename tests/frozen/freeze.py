"""Makes the fixtures of a new format: `python -m tests.frozen.freeze tests/frozen/format-N`.

Put suites in that folder's `suites` first. Its `commands.json` names runs of other kinds and the
command that makes each, from what is in `files`. Run it on the oldest Redis that evalq supports,
whose files every later one can read.
"""

import csv
import io
import json
import shutil
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from redis import Redis

from evalq.runner.local.private_redis import PrivateRedis
from tests.frozen.interface import (
    MODELS,
    commands,
    flags,
    json_shapes,
    keys,
    metrics,
    python,
    routes,
)
from tests.support.command import Evalq
from tests.support.simulator import Simulator
from tests.support.waiting import until


def freeze(frozen):
    assert not (frozen / "home").exists(), "a format that is frozen is never made again"
    with TemporaryDirectory() as folder:
        evalq = Evalq(folder)
        for name in ("suites", "files"):
            shutil.copytree(frozen / name, evalq.folder / name)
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
    for name, (command, *rest) in commands(frozen).items():
        evalq(command, f"--name={name}", *rest)
    _ask_twice(evalq)
    names += ["duel", "asked-twice", *commands(frozen)]
    rows = [row for name in names for row in evalq.rows(name)]
    unfinished = ("--name=paused", "--repeats=2", "--budget=0")
    evalq("run", "suites/receipts", "--simulate", MODELS, *unfinished, status=3)
    spent = {run["run"]: run["spent_usd"] for run in evalq.json("runs")}
    (frozen / "spent.json").write_text(json.dumps(spent, indent=1) + "\n")
    (frozen / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for name in ("receipts", "on-call", "shop", "invoices", "relayed", "elsewhere"):
        evalq("cache", "export", name, frozen / f"{name}.evalq")
    with Redis.from_url(PrivateRedis(evalq.home).url) as redis:
        redis.bgrewriteaof()  # Keeps the data, and drops the history of commands.
        until(lambda: not redis.info("persistence")["aof_rewrite_in_progress"])
    evalq("down")
    for folder in ("redis/appendonlydir", "replies"):
        shutil.copytree(evalq.home / folder, frozen / "home" / folder)


def _ask_twice(evalq):
    """A model whose reply is longer than the default output cap."""
    with closing(Simulator()) as simulator:
        simulator.put("m", usage={"input": 5, "visible": 20_000})
        evalq.configure(simulator)
        evalq("run", "files/capitals.csv", "--models=lab/m", "--name=asked-twice")
        assert simulator.total("billed_calls") == 4
    (evalq.folder / "evalq.toml").unlink()


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
