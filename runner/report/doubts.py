"""Reasons to doubt the grades, and what people's labels say of them."""

from collections.abc import Sequence

from evalq.runner.analysis.standing import Standing
from evalq.runner.report.unclear import unclear_sentences
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.words import counted, listed

# Unparsable replies are pointed out when they reach this share of a model's replies.
_COMMON = 0.05
_REPLIES_SHOWN = 3
_FEWEST_ZEROS = 5


def doubts(stored: StoredRun, rows: Sequence[Standing]) -> list[str]:
    """Return warnings that a score may reflect the suite or the grader rather than the model."""
    run, found = stored.name, unclear_sentences(stored, rows)
    unread = [
        row for row in rows if row.outcomes.get("unparsable", 0) >= _COMMON * row.answered > 0
    ]
    for row in unread[:_REPLIES_SHOWN]:
        item, reply = row.unparsable_reply or ("", "")
        found.append(
            f"evalq found no answer in {row.outcomes['unparsable']:,} of {row.label}'s "
            f"{counted(row.answered, 'reply', 'replies')}. They score 0, but the prompt or the "
            f"check may be at fault. For example, its reply to item {item} was: "
            f"“{' '.join(reply.split())}”"
        )
    if others := [row.label for row in unread[_REPLIES_SHOWN:]]:
        found.append(f"Such replies are also common for {listed(others)}.")
    if near := [row for row in rows if row.near_misses]:
        count = counted(sum(row.near_misses for row in near), "answer")
        found.append(
            f"The `exact` grader failed {count} of {listed([row.label for row in near])} that had "
            "the expected answer with a full stop, markup or other words. To accept such "
            "answers, remove `grade`, and evalq will find the answer inside each reply."
        )
    if not found and rows and all(row.score == 0 and row.scored >= _FEWEST_ZEROS for row in rows):
        found.append(
            f"Every reading scores 0, so the prompt or a check may be at fault. `evalq show {run} "
            "--failed` shows the replies beside the expected answers."
        )
    if any(row.outdated for row in rows):
        found.append(
            "Some of these grades are from an earlier version of evalq and could not be "
            "recomputed, so no gate can pass. Run the suite again; its replies are cached."
        )
    return found + _label_sentences(run, rows)


def blind_sentences(rows: Sequence[Standing]) -> list[str]:
    """Explain why the models that are marked as blind have no rank."""
    found = []
    for way in dict.fromkeys(row.blind for row in rows if row.blind):
        first, *others = (row.label for row in rows if row.blind == way)
        how = "answers as if there were no image" if way == "sees nothing" else way
        also = f" The same goes for {listed(others)}." if others else ""
        found.append(
            f"{first} seems unable to see the images, so it has no rank. It fails the easy "
            f"control questions (the canaries), and {how}.{also}"
        )
    return found


def _label_sentences(run: str, rows: Sequence[Standing]) -> list[str]:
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
                f"The sample has {counted(missing, 'reading')} with no label yet. Skipping "
                "readings that are hard to judge would bias the correction."
            )
    if trusting := [row.label for row in rows if row.judged and not row.corrected]:
        whose = f"For {listed(trusting)}, the score" if labelled else "A judged score"
        found.append(
            f"{whose} assumes that the judge is always right, and so does its interval. To check "
            f"the judge against people's labels, run `evalq label {run} --sample 100`."
        )
    return found


def without_scores(stored: StoredRun, rows: Sequence[Standing]) -> list[str]:
    """For a run that only collects replies, says so and how to get them. Empty for any other."""
    has_replies, has_scores = any(row.graded for row in rows), any(row.scored for row in rows)
    if has_scores or not (has_replies and stored.snapshot.spec.grades_nothing):
        return []
    return [f"There are no scores. `evalq export {stored.name} --format csv` writes the replies."]
