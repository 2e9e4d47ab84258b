"""Calls OPENAI_BASE_URL, one call at a time and then many at once, and prints what it measured.

Every request is different, so none is answered from a cache. Its arguments are the model and the
server's process id, which is by default that of its parent.
"""

import asyncio
import itertools
import json
import os
import sys
import time
from statistics import median

import aiohttp
import msgspec
import psutil
import uvloop

WARM_UP_S, ONE_BY_ONE_S, AT_ONCE_S = 3, 2, 5
AT_ONCE = 64
_FILLER = " Think it over, and then answer in one word." * 10


async def main(model, server=None):
    server = psutil.Process(int(server or os.getppid()))
    url, numbers = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", itertools.count()
    token = os.environ["OPENAI_API_KEY"]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    async def keep_calling(until):
        times = []
        while (started := time.perf_counter()) < until:
            turn = {"role": "user", "content": f"Question {next(numbers)}.{_FILLER}"}
            data = msgspec.json.encode({"model": model, "messages": [turn], "max_tokens": 100})
            async with session.post(url, data=data) as response:
                assert msgspec.json.decode(await response.read())["choices"]
            times.append(time.perf_counter() - started)
        return times

    async def calls_a_second(seconds):
        started, cpu_s = time.perf_counter(), sum(server.cpu_times()[:2])
        times = await asyncio.gather(*(keep_calling(started + seconds) for _ in range(AT_ONCE)))
        calls, cpu_s = sum(map(len, times)), sum(server.cpu_times()[:2]) - cpu_s
        return {"rate": calls / (time.perf_counter() - started), "cpu_ms": 1000 * cpu_s / calls}

    async with aiohttp.ClientSession(headers=headers) as session:
        await calls_a_second(WARM_UP_S)
        at_once = await calls_a_second(AT_ONCE_S)
        delay_ms = 1000 * median(await keep_calling(time.perf_counter() + ONE_BY_ONE_S))
    print(json.dumps(at_once | {"delay_ms": delay_ms, "calls": next(numbers)}))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
