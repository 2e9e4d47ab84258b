"""`simulator` and `down`."""

from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from evalq.providers.errors import InputError
from evalq.runner.cli.options import Json
from evalq.runner.cli.output import note, print_json, print_result, say
from evalq.runner.local.private_redis import PrivateRedis
from evalq.runner.local.processes import stop_registered
from evalq.runner.settings import Settings


async def simulator(
    *,
    host: Annotated[str, Parameter(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, Parameter(help="0 takes any free port.", validator=Number(gte=0, lte=65535))
    ] = 8760,
    json: Json = False,
) -> None:
    from evalq.providers.simulator.serving import serve

    def announce(url: str) -> None:
        print_result({"url": url}, url, json)
        note(f"Simulated models are served. To use them: EVALQ_SIMULATOR_URL={url}")

    try:
        await serve(host, port, announce)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
        ) from error


def down(*, json: Json = False) -> None:
    settings = Settings.load()
    home = settings.home
    stopped = stop_registered(home)
    if PrivateRedis(home).stop():
        stopped.append("redis")
    if json:
        print_json({"stopped": stopped})
    elif stopped:
        say(f"Stopped {', '.join(stopped)}. Runs and replies stay in {home}.")
    elif not settings.shared_redis_url:
        say("Nothing was running.")
    if settings.shared_redis_url:
        note(
            "A shared Redis and its workers are left running. To stop a worker cleanly, send it "
            "SIGTERM."
        )
