"""The `worker` command, which takes jobs from the queue and makes their calls."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from evalq.providers.errors import InputError
from evalq.runner.cli.ending import show_result
from evalq.runner.cli.options import Json
from evalq.runner.cli.output import print_json
from evalq.runner.cli.terminal import Terminal
from evalq.runner.local.connect import open_store
from evalq.runner.local.processes import registered, worker_name
from evalq.runner.local.worker_processes import WorkerProcesses, told_to_stop
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.usecases.local_worker import local_worker
from evalq.runner.usecases.work import work_on
from evalq.workers.health import Health, listening
from evalq.workers.logs import configure_logs, log
from evalq.workers.store.connection import Store
from evalq.workers.worker import DEFAULT_CAPACITY

_LAST_PORT = 65535


async def worker(
    *,
    run: Annotated[str | None, Parameter(help="Work on this run alone, and exit with it.")] = None,
    processes: Annotated[
        int, Parameter(help="How many workers; each can use one core.", validator=Number(gte=1))
    ] = 1,
    capacity: Annotated[
        int,
        Parameter(help="The most calls that each worker has in flight.", validator=Number(gte=1)),
    ] = DEFAULT_CAPACITY,
    port: Annotated[
        int | None,
        Parameter(
            help="Serve /healthz, /readyz and /metrics here; further processes count up from it.",
            validator=Number(gte=1, lte=_LAST_PORT),
        ),
    ] = None,
    host: Annotated[str, Parameter(help="The address for --port.")] = "127.0.0.1",
    is_child: Annotated[bool, Parameter(show=False)] = False,
    json: Json = False,
) -> int:
    if run and (port or processes > 1):
        raise InputError(
            "--run starts one process with no port. Drop either --run, or --processes and --port."
        )
    if port and port + processes - 1 > _LAST_PORT:
        raise InputError(f"{processes} processes need ports past {_LAST_PORT}. Lower --port.")
    settings = Settings.load()
    settings.catalog  # noqa: B018 - Bad settings are refused at once, not at the first job.
    async with open_store(settings) as store, AsyncExitStack() as stack:
        if run:
            return await _work_on_one_run(settings, store, run, json)
        configure_logs()
        if not is_child:
            for warning in await store.warnings():
                log.warning(warning)
            if not settings.shared_redis_url:
                stack.enter_context(registered(settings.home, "worker"))
        exit_status = 0
        if processes > 1:
            child = ["worker", "--is-child", f"--capacity={capacity}", f"--host={host}"]
            ports = [[f"--port={port + index}"] if port else [] for index in range(processes)]
            exit_status = await WorkerProcesses().work([child + own for own in ports])
        else:
            health = Health()
            if port:
                await stack.enter_async_context(listening(health.app, host, port))
            await _stand_by(settings, store, capacity, health, is_child)
    if json:
        print_json({"state": "stopped", "processes": processes})
    return exit_status


async def _work_on_one_run(settings: Settings, store: Store, name: str, as_json: bool) -> int:
    with registered(settings.home, worker_name(name)):
        stored = await load_run(store, name)
        return show_result(await work_on(settings, store, stored, Terminal(), wait=True), as_json)


async def _stand_by(
    settings: Settings, store: Store, capacity: int, health: Health, is_child: bool
) -> None:
    terminal = Terminal()
    with terminal.stopping_on_signals():
        async with local_worker(settings, store, terminal, None, capacity) as started:
            health.worker = started
            log.info("worker started", worker=started.id, redis=store.address)
            endings: list[asyncio.Task[object]] = [asyncio.create_task(terminal.stop.wait())]
            if is_child:
                endings.append(asyncio.create_task(told_to_stop()))
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            health.worker = None
    log.info("worker stopped", worker=started.id)
