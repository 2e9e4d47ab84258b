"""What is said of calls that are cut at the same second every time."""

from evalq.runner.words import duration
from evalq.workers.store.state import Cuts

_OWN_LIMITS = ("timeout_s", "silence_s")  # A failure names the one that ended its call.


def cuts_words(cuts: Cuts, provider: str, which: str) -> str:
    if setting := next((name for name in _OWN_LIMITS if name in cuts.message), None):
        remedy = f"Raise {setting} in evalq.toml"
    else:
        remedy = (
            "A proxy or gateway may have that time limit: raise it or, if it limits only silence, "
            "set `stream = true`"
        )
    return (
        f"{which} cut after about {duration(cuts.after_ms / 1000)} "
        f"({provider}: {cuts.message.rstrip('.')}). Each may be billed in full, so evalq does not "
        f"keep buying them. {remedy}; or start a new run with a lower max_output_tokens or effort."
    )
