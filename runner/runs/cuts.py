"""What is said of calls that are cut at the same second every time."""

from evalq.runner.words import duration
from evalq.workers.store.state import Cuts


def cuts_words(cuts: Cuts, provider: str, which: str) -> str:
    if "timeout_s" in cuts.message:
        remedy = "Raise timeout_s in evalq.toml"
    else:
        remedy = "A proxy or gateway may have that time limit: raise it, or set `stream = true`"
    return (
        f"{which} cut after about {duration(cuts.after_ms / 1000)} "
        f"({provider}: {cuts.message.rstrip('.')}). Each may be billed in full, so evalq does not "
        f"keep buying them. {remedy}; or start a new run with a lower max_output_tokens or effort."
    )
