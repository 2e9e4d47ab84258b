"""`make chaos`: a run through killed and frozen workers and a killed Redis, then an audit.

A seed fixes the order and timing of the blows; where each one lands is up to the machine.
"""

import argparse
import random
import signal
import sys
import time
from dataclasses import dataclass, field

import msgspec

from evalq.workers.store.queue import LEASE_MS
from evalq.workers.store.state import Lane
from tests.support.harness import harness
from tests.support.rig import leftovers
from tests.support.waiting import until

WORKERS = 4
# None of these is billed, so every call that is billed twice is the doing of a blow.
FAULTS = {"server_error": 0.08, "overloaded": 0.04, "error_in_200": 0.04, "rate_limit": 0.04}


@dataclass(frozen=True)
class Size:
    items: int = 336
    models: int = 30
    rpm: int = 600  # Of each model. It makes the run last until the blows are over.
    kills: int = 10
    longest_freeze_s: float = 1.5 * LEASE_MS / 1000


@dataclass
class Audit:
    readings: int
    kills: int = 0
    redis_kills: int = 0
    freezes: int = 0
    in_flight_at_a_blow: int = 0
    paid_twice: int = 0
    unconfirmed: int = 0
    breaches: list[str] = field(default_factory=list)

    def require(self, holds, breach):
        if not holds:
            self.breaches.append(breach)


class Storm:
    def __init__(self, seed, size, at, log):
        self.random, self.size = random.Random(seed), size
        self.audit = Audit(size.items * size.models)
        self.at, self.log = at, log
        self.evalq, self.redis, self.simulator = at
        self.workers = [self._start_worker() for _ in range(WORKERS)]
        self.thaw_at, self.struck_calls = {}, set()

    def run(self):
        names = [f"m{number}" for number in range(self.size.models)]
        behaviour = {"faults": FAULTS, "latency_s": [0.05, 0.5]}
        self.at.serve(dict.fromkeys(names, behaviour), each=f"rpm = {self.size.rpm}")
        suite = self.evalq.questions(self.size.items)
        self.evalq("enqueue", suite, "--models=lab/*", "--name=storm")
        self._strike()
        until(lambda: self._thaw_those_due() and not self._has_jobs(), patience_s=600)
        self._finish()
        return self._check()

    def _strike(self):
        spare = ["freeze", "freeze", "kill_redis"]
        kills = ["kill_redis", *["kill_worker"] * (self.size.kills - 1)]
        blows = kills + self.random.choices(spare, k=self.size.kills // 5) + ["freeze"]
        self.random.shuffle(blows)
        for blow in blows:
            time.sleep(self.random.uniform(0.5, 2))
            # A blow counts only if it lands on work.
            until(lambda: self._thaw_those_due() and (self._at_work() or not self._has_jobs()))
            if targets := self._at_work():
                getattr(self, f"_{blow}")(self.random.choice(targets))

    def _kill_worker(self, worker):
        worker.kill()
        worker.wait()
        self._note_calls_of(worker)
        self.workers[self.workers.index(worker)] = self._start_worker()
        self.audit.kills += 1

    def _freeze(self, worker):
        worker.send_signal(signal.SIGSTOP)
        self._note_calls_of(worker)
        self.thaw_at[worker] = time.monotonic() + self.random.uniform(1, self.size.longest_freeze_s)
        self.audit.freezes += 1

    def _kill_redis(self, _):
        self.redis.kill()
        time.sleep(self.random.uniform(0, 2))
        self.redis.start()
        self.audit.kills += 1
        self.audit.redis_kills += 1

    def _thaw_those_due(self):
        for worker, moment in list(self.thaw_at.items()):
            if moment <= time.monotonic():
                self._note_calls_of(worker)
                worker.send_signal(signal.SIGCONT)
                del self.thaw_at[worker]
        return True

    def _finish(self):
        for worker in self.workers:
            worker.send_signal(signal.SIGCONT)
            worker.terminate()
        for worker in self.workers:
            worker.wait(120)
        # One reading in 3,000 fails all five of its attempts.
        any(self.evalq("resume", status=None).returncode == 0 for _ in range(3))

    def _check(self):
        audit, client, rows = self.audit, self.redis.client, self.evalq.rows("--format=jsonl")
        lanes = [self._decode(name, Lane) for name in client.keys("evalq:lane:*")]
        confirmed = sum(lane.calls.get("reply", 0) for lane in lanes)
        spent = sum(lane.spent for lane in lanes)
        billed, books = self.simulator.total("billed_calls"), self.simulator.total("cost_nanousd")
        audit.unconfirmed = sum(lane.unconfirmed_calls for lane in lanes)
        audit.paid_twice = billed - audit.readings
        audit.in_flight_at_a_blow = len(self.struck_calls)
        answered = {(row["model"], row["item"]) for row in rows if row["status"] == "answered"}
        self.log.seek(0)

        audit.require(len(answered) == len(rows) == audit.readings, "a reading is lost")
        audit.require(len(client.keys("evalq:reply:*")) == audit.readings, "not one reply each")
        audit.require(audit.paid_twice <= audit.in_flight_at_a_blow, "too many were paid twice")
        audit.require(billed <= confirmed + audit.unconfirmed, "the books exceed the ledger")
        audit.require(confirmed <= billed and spent <= books, "the ledger exceeds the books")
        audit.require(not leftovers(client), f"left behind: {leftovers(client)}")
        audit.require("Traceback" not in self.log.read(), "a worker broke")
        return audit

    def _start_worker(self):
        return self.evalq.start("worker", output=self.log)

    def _attempts(self):
        return [
            msgspec.msgpack.decode(each)["id"] for each in self.redis.client.hvals("evalq:holders")
        ]

    def _at_work(self):
        attempts = " ".join(self._attempts())
        return [w for w in self.workers if f"-{w.pid}-" in attempts and w not in self.thaw_at]

    def _note_calls_of(self, worker):
        self.struck_calls |= {each for each in self._attempts() if f"-{worker.pid}-" in each}

    def _has_jobs(self):
        return self.redis.client.exists("evalq:active-lanes")

    def _decode(self, name, kind):
        return msgspec.msgpack.decode(self.redis.client.get(name), type=kind)


def storm(seed, size):
    with harness() as at, (at.evalq.folder / "workers.log").open("w+") as log:
        return Storm(seed, size, at, log).run()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1)
    options = parser.parse_args()
    columns = (
        "kills",
        "redis_kills",
        "freezes",
        "in_flight_at_a_blow",
        "paid_twice",
        "unconfirmed",
    )

    def show(label, audits):
        sums = (f"{sum(getattr(each, name) for each in audits):>{len(name)}}" for name in columns)
        breaches = [breach for each in audits for breach in each.breaches]
        print(f"{label:>4}", *sums, "; ".join(breaches) or "all held", sep="  ", flush=True)

    print("seed", *columns, "guarantees (simulated provider)", sep="  ")
    audits = []
    for seed in range(options.first, options.first + options.seeds):
        audits.append(storm(seed, Size()))
        show(seed, audits[-1:])
    show("all", audits)
    return any(each.breaches for each in audits)


if __name__ == "__main__":
    sys.exit(main())
