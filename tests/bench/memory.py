"""Peak memory of what reads a whole run, beside the size of its replies."""

from tests.bench.growth import timed
from tests.support.harness import MODELS, Figure, harness

ITEMS, REPLY_CHARACTERS, MODEL_COUNT = 500, 40_000, 10
REPLIES_MB = ITEMS * MODEL_COUNT * REPLY_CHARACTERS / 1e6
_COMMANDS = {
    "export": ("export",),
    "export as CSV": ("export", "--format=csv"),
    "export as Parquet": ("export", "--format=parquet"),
}


def figures():
    with harness() as at:
        at.serve({name: {"noise_characters": REPLY_CHARACTERS} for name in MODELS[:MODEL_COUNT]})
        at.run(at.evalq.questions(ITEMS), "--grade=exact")
        for name, command in _COMMANDS.items():
            peak_mb = timed(at, command).peak_mb
            yield Figure(name, _share(peak_mb), "≤ 1×", peak_mb <= REPLIES_MB)
        # It has no target, since the table itself holds every reply.
        peak_mb = timed(at, "import evalq; evalq.load().to_pandas()").peak_mb
        yield Figure("to_pandas", _share(peak_mb))


def _share(peak_mb):
    return f"{peak_mb / REPLIES_MB:.2f}× ({peak_mb:.0f} MB, for {REPLIES_MB:.0f} MB of replies)"
