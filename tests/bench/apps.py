"""What evalq adds to an app that takes no time."""

from tests.support.harness import Figure, harness

READINGS = 10_000
APP = (
    "async def in_a_loop(prompt):\n    return 'yes'\n\ndef in_threads(prompt):\n    return 'yes'\n"
)


def figures():
    for function, measure in (("in_a_loop", "an async"), ("in_threads", "a plain")):
        with harness() as at:
            at.evalq.write("app.py", APP)
            suite = at.evalq.questions(READINGS)
            cost = at.timed("run", suite, f"--models=app.py:{function}", "--fail-under=1")
        found = f"{cost.wall_s:.1f} s, with {cost.cpu_s:.1f} s of CPU"
        yield Figure(
            f"{READINGS:,} readings of {measure} function", found, "< 10 s", cost.wall_s < 10
        )
