"""The yardstick under a rate limit: it is told the limit, and starts each call on time."""

import asyncio
import csv
import sys
from pathlib import Path

import aiohttp
import msgspec
import uvloop


async def post(session, url, prompt):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    async with session.post(f"{url}/chat/completions", data=msgspec.json.encode(body)) as response:
        assert msgspec.json.decode(await response.read())["choices"]


async def main(url, items, per_minute):
    loop, headers = asyncio.get_running_loop(), {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(headers=headers) as session, asyncio.TaskGroup() as calls:
        started = loop.time()
        for number, item in enumerate(items):
            await asyncio.sleep(started + number * 60 / float(per_minute) - loop.time())
            calls.create_task(post(session, url, item["prompt"]))


if __name__ == "__main__":
    url, file, per_minute = sys.argv[1:]
    uvloop.run(main(url, csv.DictReader(Path(file).read_text().splitlines()), per_minute))
