"""What a reading costs in CPU when its reply is 200 events, beside the same reply whole."""

from statistics import median

from tests.support.harness import NO_BUDGET, Figure, harness
from tests.support.simulator import PROTOCOLS

READINGS, FEW, ROUNDS = 3000, 20, 3
REPLY = "word" * 200  # The simulator sends four letters an event.
SETTINGS = "rpm = 6000000\nconcurrency = 200\nstream = {}"


def figures():
    with harness() as at:
        suite = at.evalq.questions(READINGS)
        for protocol in PROTOCOLS:
            whole, streamed = _each_us(at, suite, protocol)
            found = f"{streamed / whole:.2f}× ({streamed:.0f} µs against {whole:.0f} µs)"
            yield Figure(
                f"{protocol}: CPU over a whole reply's", found, "≤ 2×", streamed <= 2 * whole
            )
        whole, streamed = _each_us(at, suite, PROTOCOLS[0], gap_s=0.01)
        found = f"{streamed / whole:.2f}× ({streamed:.0f} µs against {whole:.0f} µs)"
        yield Figure("the same with 10 ms between events", found, "≤ 2×", streamed <= 2 * whole)


def _each_us(at, suite, protocol, gap_s=0):
    """Whole and streamed. The command's start is taken off."""

    def cpu_s(stream, readings):
        latency_s = [0 if stream else 200 * gap_s] * 2
        at.simulator.put("m", replies=[REPLY], event_gap_s=gap_s, latency_s=latency_s)
        at.evalq.configure(at.simulator, SETTINGS.format(str(stream).lower()), protocol=protocol)
        at.redis.client.flushall()
        return at.timed("run", suite, "--models=lab/m", f"--limit={readings}", NO_BUDGET).cpu_s

    start_s = median(cpu_s(False, FEW) for _ in range(ROUNDS))
    rounds = [[cpu_s(stream, READINGS) for stream in (False, True)] for _ in range(ROUNDS)]
    return [(median(each) - start_s) / (READINGS - FEW) * 1e6 for each in zip(*rounds, strict=True)]
