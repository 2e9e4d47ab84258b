"""What people's labels say of the grades."""

from collections.abc import Sequence

from evalq.runner.analysis.leaderboard import Standing
from evalq.runner.words import counted, listed


def label_sentences(run: str, rows: Sequence[Standing]) -> list[str]:
    found = []
    samples = [row.labels for row in rows if row.labels]
    if labelled := sum(each.labelled for each in samples):
        high, low = sum(each.too_high for each in samples), sum(each.too_low for each in samples)
        found.append(
            f"Grader and labels agree on {1 - (high + low) / labelled:.0%} of "
            f"{counted(labelled, 'reading')} drawn at random; the grader is too high on {high:,} "
            f"and too low on {low:,}. The corrected score allows for that; ranks and gates do not."
        )
        if missing := sum(each.drawn for each in samples) - labelled:
            found.append(
                f"{missing:,} of those drawn have no label yet. If they were passed over for being "
                "hard to judge, the correction is biased."
            )
    if trusting := [row.label for row in rows if row.judged and not row.corrected]:
        whose = f"For {listed(trusting)}, the score" if labelled else "A judged score"
        found.append(
            f"{whose} takes the judge at its word, and its interval allows for no error of the "
            f"judge's. `evalq label {run} --sample 100` lets people correct it."
        )
    return found
