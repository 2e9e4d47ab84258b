"""A run as users meet one: TLS, latency, varied replies, and a limit that headers state."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import NamedTemporaryFile

from tests.bench.prose import prose, reply
from tests.support.harness import Figure, at_most, cost_of, harness
from tests.support.simulator import Simulator
from tests.support.tools import need

CALLS, RPM, LATENCY_S = 1200, 1700, [0.25, 0.75]
TPM, TOKEN_CALLS = 600_000, 800


def figures():
    with ThreadPoolExecutor() as pool:  # All three mostly wait.
        bare, tokens = pool.submit(_bare_loop), pool.submit(_run, TOKEN_CALLS, tpm=TPM)
        cost, redis_s, account = _run(CALLS, rpm=RPM)
    bare_s = bare.result().cpu_s
    ratio = cost.cpu_s / bare_s
    found = f"{ratio:.2f}× ({cost.cpu_s:.2f} s against {bare_s:.2f} s)"
    yield at_most(f"{CALLS:,} calls: CPU over a paced loop's", found, ratio, 2, "×", limit=2.2)
    yield Figure("  Redis's CPU a reading", f"{redis_s / CALLS * 1e6:.0f} µs")
    yield _against_the_bound(account, account["billed_calls"], RPM, "requests")
    *_, account = tokens.result()
    yield _against_the_bound(account, account["input_tokens"], TPM, "tokens")


def _bare_loop():
    with _behind_tls() as (at, url):
        items = _prepare(at, url, CALLS, rpm=RPM)
        loop = [sys.executable, Path(__file__).with_name("paced_loop.py"), url, items, str(RPM)]
        return cost_of(lambda output: subprocess.Popen(loop, stderr=output, env=at.evalq.env))


def _run(calls, **limit):
    with _behind_tls() as (at, url):
        items, redis_s = _prepare(at, url, calls, **limit), at.redis_cpu_s()
        return at.run(items), at.redis_cpu_s() - redis_s, at.simulator.account("m")


def _against_the_bound(account, used, per_minute, unit):
    """The bucket starts with one second's worth, and the last call must still be answered."""
    bound_s = 60 * used / per_minute - 1 + mean(LATENCY_S)
    ratio = (account["last_billed_at"] - account["first_request_at"]) / bound_s
    refused = account["faults"].get("rate_limit", 0) / account["requests"]
    return Figure(
        f"time over the bound, {per_minute:,} {unit} a minute",
        f"{ratio:.3f}×, {refused:.1%} refused",
        "≤ 1.02×, ≤ 0.1%",
        ratio <= 1.02 and refused <= 0.001,
    )


def _prepare(at, url, calls, **limit):
    """Prompts have 200 to 800 tokens, and replies 0.1 to 4 kB."""
    chance = random.Random(0)
    replies = [reply(chance, number % 9) for number in range(calls)]
    at.simulator.put("m", replies=replies, latency_s=LATENCY_S, **limit)
    at.evalq.write(
        "evalq.toml",
        f'[providers.lab]\nprotocol = "openai-chat"\nbase_url = "{url}"\n'
        'price = { input = 1, output = 4 }\n[models."lab/m"]\n',
    )
    rows = (f'"{prose(chance, 13, 52)}",{n % 7}\n' for n in range(calls))
    return at.evalq.write("items.csv", "prompt,target\n" + "".join(rows))


@contextmanager
def _behind_tls():
    with NamedTemporaryFile(suffix=".pem") as pem:
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=lab"
        files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem.name, "-out", pem.name]
        subprocess.run([need("openssl"), *request.split(), *files], check=True, capture_output=True)
        with harness(partial(Simulator, "tests.bench.behind_tls", pem.name)) as at:
            at.evalq.env["SSL_CERT_FILE"] = pem.name
            yield at, f"{at.simulator.process.stdout.readline().strip()}/v1"
