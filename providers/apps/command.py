"""An app that is a command: one process a call, with JSON on stdin and its reply on stdout."""

import asyncio
import os
from asyncio.subprocess import PIPE

from evalq.providers.apps.entry import OwnApp
from evalq.providers.apps.invoking import MAX_RESPONSE_BYTES, TOO_LARGE, AppResponse, overran
from evalq.providers.apps.responses import without_logs
from evalq.providers.child import ending
from evalq.providers.errors import Failure
from evalq.providers.watchdog import forget_group, kill_group, watch_group

_ERRORS_KEPT = 6000
_CHUNK = 2**16


async def run_command(own: OwnApp, given: bytes, timeout_s: float) -> AppResponse | Failure:
    try:
        process = await asyncio.create_subprocess_exec(
            *own.entry.command or (),
            cwd=own.folder,
            env={**(own.environment or os.environ), **own.variables},
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,  # So that what it starts can be killed with it.
        )
    except OSError as error:
        return Failure("blocked", "bad_request", f"the command cannot start: {error}")
    watch_group(process.pid)
    assert process.stdin and process.stdout and process.stderr
    errors = asyncio.create_task(_tail(process.stderr))
    try:
        async with asyncio.timeout(timeout_s):
            if not process.stdin.is_closing():  # A quick command may already have exited.
                process.stdin.write(given + b"\n")
            process.stdin.close()
            output = bytearray()
            while chunk := await process.stdout.read(_CHUNK):
                output += chunk
                if len(output) > MAX_RESPONSE_BYTES:
                    return TOO_LARGE
            said, status = await errors, await process.wait()
    except TimeoutError:
        return overran(timeout_s)
    finally:
        errors.cancel()
        if process.returncode is None or not process.stdout.at_eof():
            kill_group(process.pid)
        else:
            forget_group(process.pid)
    if not status:
        return AppResponse(without_logs(output.decode(errors="replace").rstrip("\r\n")))
    message = ": ".join([f"the command {ending(status)}", *said.splitlines()[-1:]])
    if status == os.EX_TEMPFAIL:
        return Failure("transient", "server_error", message, trace=said)
    return Failure("invalid", "app_error", message, trace=said)


async def _tail(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(_CHUNK):
        kept = (kept + chunk)[-_ERRORS_KEPT:]
    return kept.decode(errors="replace").strip()
