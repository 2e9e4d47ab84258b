"""What a shell's sandbox costs to start and to use, beside the same work with no sandbox."""

import asyncio
import os
import subprocess
import time
from statistics import median

from evalq.runner.sandbox.programs import find_programs
from tests.support.harness import Figure
from tests.support.incidents import ITEMS, incident
from tests.support.shells import HOME, need_shell, shell_with

STARTS, COMMANDS, INCIDENTS = 20, 300, 5


async def _median_s(action, times):
    taken = []
    for number in range(times):
        started = time.perf_counter()
        await action(number)
        taken.append(time.perf_counter() - started)
    return median(taken)


async def _start_and_end(_):
    async with shell_with(checks={"passes": "true"}) as shell:
        assert await shell.run("echo ready") == "ready\n"


async def _whole_incident(number):
    async with incident(ITEMS[number]) as shell:
        for command in ITEMS[number]["solution"]:
            await shell.run(command)
        assert all(it.passed for it in (await shell.check()).values())


async def _measure():
    programs = find_programs((), HOME, "") / "bin"
    command = "cat /dev/null"  # A real program, which the shell must start.
    before_s = sum(os.times()[:4])
    start_s = await _median_s(_start_and_end, STARTS)
    start_cpu_s = (sum(os.times()[:4]) - before_s) / STARTS
    async with shell_with() as shell:
        inside_s = await _median_s(lambda _: shell.run(command), COMMANDS)
    loop = [programs / "bash", "-c", f"for _ in {{1..{COMMANDS}}}; do {command}; done"]
    started = time.perf_counter()
    await asyncio.to_thread(subprocess.run, loop, env={"PATH": programs}, check=True)
    bare_s = (time.perf_counter() - started) / COMMANDS
    return start_s, start_cpu_s, inside_s, bare_s, await _median_s(_whole_incident, INCIDENTS)


def figures():
    need_shell()
    start_s, start_cpu_s, inside_s, bare_s, incident_s = asyncio.run(_measure())
    yield Figure(
        "A sandbox starts, answers and ends",
        f"{start_s:.3f} s, with {start_cpu_s:.3f} s of CPU",
        "< 0.2 s",
        start_s < 0.2,
    )
    yield Figure(
        "A command adds",
        f"{(inside_s - bare_s) * 1e3:.1f} ms, to {bare_s * 1e3:.1f} ms in a bare bash",
        "< 10 ms",
        inside_s - bare_s < 0.01,
    )
    yield Figure("An item of linux-live, with no model", f"{incident_s:.2f} s")
