"""A duel's findings in words, the same on every screen."""

from evalq.runner.analysis.ratings import Duel, Leaning
from evalq.runner.words import counted


def ratings_grid(duel: Duel) -> tuple[list[str], list[list[str]]]:
    """Return the ratings table as headers and rows. A leading `>` aligns a column right."""
    headers = ["model", ">rating", ">95%", ">win rate", ">95%", ">won", ">tied", ">lost"]
    return headers, [
        [
            row.model,
            "–" if row.rating is None else f"{row.rating:.0f}",
            "{:.0f}–{:.0f}".format(*row.rating_interval) if row.rating_interval else "",
            f"{row.win_rate:.3f}",
            "{:.2f}–{:.2f}".format(*row.win_rate_interval),
            *(f"{count:,}" for count in (row.wins, row.ties, row.losses)),
        ]
        for row in duel.ratings
    ]


def bout_sentences(duel: Duel) -> list[str]:
    found = [
        f"{counted(duel.bouts, 'bout')}. A reply wins only if the judge prefers it in both "
        "orders; a tie counts as half a win."
    ]
    if duel.unjudged:
        found.append(f"Incomplete: these figures leave out {duel.unjudged:,} that lack a verdict.")
    if duel.ratings and duel.ratings[0].rating is None:
        found.append("Some models were never compared with the rest, so there are no ratings.")
    return found


def judge_sentences(duel: Duel) -> list[str]:
    found = []
    if duel.consistent is not None:
        found.append(f"The judge says the same in both orders in {duel.consistent:.0%} of bouts.")
    if first := duel.favours_first:
        found.append(f"When it chooses, it takes the first reply {_share(first)}.")
    if longer := duel.favours_longer:
        found.append(
            f"The longer reply wins {_share(longer)}, which may be merit or the judge's bias."
        )
    return [*found, "The ratings assume that the judge is right."]


def _share(leaning: Leaning) -> str:
    low, high = leaning.interval
    return f"{leaning.share:.0%} of the time (95%: {low:.0%} to {high:.0%})"
