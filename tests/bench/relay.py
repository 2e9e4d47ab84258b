"""`evalq exec`, a bare aiohttp forwarder and LiteLLM's proxy, each in front of the simulator."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from tests.bench.peers import install
from tests.support.harness import NO_BUDGET, Figure, harness
from tests.support.http import fetch
from tests.support.redis_server import free_port
from tests.support.waiting import until

_LOAD = (sys.executable, Path(__file__).with_name("relay_load.py"))
_FORWARDER = Path(__file__).with_name("bare_forwarder.py")
_TOKEN = "sk-bench-0123456789"
_ROUNDS, _STARTS = 3, 5
# LiteLLM would download these at its start. With this it uses the copies that it comes with.
_LOCAL_COPIES = (
    *("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS"),
    *("BLOG_POSTS", "POLICY_TEMPLATES"),
)


def figures():
    litellm = install("litellm").with_name("litellm")
    with harness() as at:
        at.serve({"m": {}})
        direct = _load(at, at.simulator.url, at.simulator.process.pid)
        rounds = [_round(at, litellm) for _ in range(_ROUNDS)]
        bare, theirs, ours = map(_medians, zip(*rounds, strict=True))
        start_s = median(_start_s(at) for _ in range(_STARTS))

    for name, other, least in (("a bare forwarder", bare, 1 / 3), ("LiteLLM", theirs, 10)):
        ratio = ours["rate"] / other["rate"]
        found = f"{ratio:.2f}× ({ours['rate']:,.0f} against {other['rate']:,.0f})"
        yield Figure(f"calls a second, over {name}'s", found, f"≥ {least:.2g}×", ratio >= least)
    found = "{:.2f} ms (forwarder {:.2f}, LiteLLM {:.1f})"
    cpu_ms = (each["cpu_ms"] for each in (ours, bare, theirs))
    yield Figure("  CPU a call, without Redis's", found.format(*cpu_ms))
    added, theirs_added, bare_added = (
        each["delay_ms"] - direct["delay_ms"] for each in (ours, theirs, bare)
    )
    found = f"{added / theirs_added:.2f}× ({added:.1f} ms against {theirs_added:.1f} ms)"
    yield Figure(
        "delay added to a call, over LiteLLM's", found, "≤ 0.33×", added <= theirs_added / 3
    )
    yield Figure("  a bare forwarder adds", f"{bare_added:.1f} ms")
    found = f"{start_s:.2f} s (LiteLLM: {theirs['start_s']:.1f} s)"
    yield Figure("time to start", found, "< 1 s", start_s < 1)


def _round(at, litellm):
    port = free_port()
    with _serving(at, [sys.executable, _FORWARDER, at.simulator.url, port], port) as (pid, _):
        bare = _load(at, f"http://127.0.0.1:{port}", pid)
    port = free_port()
    with _serving(at, _litellm_command(at, litellm, port), port) as (pid, start_s):
        theirs = _load(at, f"http://127.0.0.1:{port}", pid) | {"start_s": start_s}
    at.redis.client.flushall()
    ours = json.loads(at.evalq("exec", NO_BUDGET, "--", *_LOAD, "lab/m").stdout)
    assert at.evalq.json("status")["calls"] == ours["calls"]  # None came from the cache.
    return bare, theirs, ours


def _medians(rounds):
    return {name: median(each[name] for each in rounds) for name in rounds[0]}


def _load(at, origin, pid):
    env = at.evalq.env | {"OPENAI_BASE_URL": f"{origin}/v1", "OPENAI_API_KEY": _TOKEN}
    return json.loads(subprocess.check_output([*_LOAD, "m", str(pid)], env=env))


def _litellm_command(at, program, port):
    upstream = {"model": "openai/m", "api_base": f"{at.simulator.url}/v1", "api_key": "none"}
    settings = {
        "model_list": [{"model_name": "m", "litellm_params": upstream}],
        "general_settings": {"master_key": _TOKEN},
    }
    config = at.evalq.write("litellm.yaml", json.dumps(settings))
    return [program, "--config", config, "--host", "127.0.0.1", "--port", port]


@contextmanager
def _serving(at, command, port):
    """Gives the server's process id, and the seconds that it took to answer at all."""
    offline = {f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL_COPIES} | {"HF_HUB_OFFLINE": "1"}
    # Any other download goes to the simulator, which refuses it.
    offline |= {"HTTPS_PROXY": at.simulator.url, "LITELLM_LOG": "ERROR"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.monotonic()
    server = psutil.Popen(
        list(map(str, command)), cwd=at.evalq.folder, env=at.evalq.env | offline, **quiet
    )
    try:
        until(lambda: fetch(f"http://127.0.0.1:{port}/health/liveliness").status, patience_s=300)
        yield server.pid, time.monotonic() - started
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()
        server.wait()


def _start_s(at):
    """The time until the command runs, which is when the relay is ready for it."""
    started = time.monotonic()
    running = at.evalq.start("exec", "--", "echo")
    running.stdout.readline()
    took_s = time.monotonic() - started
    at.evalq.finish(running)
    return took_s
