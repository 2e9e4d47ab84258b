"""Says how to settle a run's unclear readings, and what that would cost."""

from collections.abc import Sequence
from contextlib import suppress

from evalq.providers.errors import InputError
from evalq.providers.kinds import kind_of
from evalq.providers.messages import Usage
from evalq.providers.model import Model, Params
from evalq.providers.prices import cost_nanousd
from evalq.runner.analysis.standing import Standing
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.settings import Settings
from evalq.runner.words import counted, usd

_INSTRUCTION_TOKENS = 400  # The judge's instructions, its criterion and the schema.
_VERDICT_TOKENS = 300  # A short verdict, after a little reasoning.


def unclear_sentences(stored: StoredRun, rows: Sequence[Standing]) -> list[str]:
    if not (count := sum(row.unclear for row in rows)):
        return []
    judge = stored.run.judge or _likely_judge(stored)
    command = f"evalq resume {stored.name}"
    if not stored.snapshot.settles:
        command += f" --judge {judge.name if judge else 'MODEL'}"
    tokens = sum(row.unclear_tokens for row in rows) + count * _INSTRUCTION_TOKENS
    # Priced as one typical call, since a long prompt may have a higher price.
    each = judge and cost_nanousd(judge, Usage(tokens // count, _VERDICT_TOKENS), None)
    cost = f"about {usd(each * count / 1e9)}" if isinstance(each, int) else f"{tokens:,} tokens"
    return [
        f"In {counted(count, 'reading')} the graders cannot tell whether the reply gives the "
        f"expected answer. An unclear reading counts as 0 until `{command}` settles it, for "
        f"{cost} in all."
    ]


def _likely_judge(stored: StoredRun) -> Model | None:
    """The default judge of a provider that has an API key, or else a model of the run."""
    with suppress(InputError):  # A mistake in the settings must not stop a report.
        catalog = Settings.load().catalog
        if name := stored.snapshot.spec.judge or catalog.default_judge(stored.run.simulated):
            return catalog.resolve(name, Params())
    return next((model for model in stored.run.models if kind_of(model).has_provider), None)
