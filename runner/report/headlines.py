"""The findings in a few sentences, the same on the terminal, in Markdown and on the page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from evalq.runner.analysis.audit import QUORUM
from evalq.runner.analysis.choices import NO_CHOICE
from evalq.runner.analysis.differences import Difference
from evalq.runner.analysis.findings import Findings
from evalq.runner.analysis.slices import Effect, Slice
from evalq.runner.analysis.standing import FEW_ITEMS, Standing
from evalq.runner.grading.spec import SuiteSpec
from evalq.runner.report.doubts import blind_sentences, doubts, without_scores
from evalq.runner.report.duel_words import bout_sentences, judge_sentences
from evalq.runner.report.measures import (
    corrected_text,
    interval_text,
    macro_f1_text,
    measures,
    score_text,
)
from evalq.runner.report.power_words import power_words
from evalq.runner.runs.kinds import Pick
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.words import counted, listed, usd

_SLICES_NAMED = 4
_WORTH_SAYING = 0.05  # The smallest gap between the hardest field and the easiest to mention.


class Headline(NamedTuple):
    topic: str
    text: str
    section: str  # The section of the page that it links to.


def headlines(stored: StoredRun, findings: Findings) -> list[Headline]:
    spec = stored.snapshot.spec
    if isinstance(stored.kind, Pick):
        advice = f"`evalq resume {stored.name}` shows its answer."
        text = f"Its models answered different items, so they have no ranks. {advice}"
        return [Headline("A pick", text, "leaderboard")]
    if findings.duel:
        return [
            Headline(
                "Duel",
                " ".join([*_winner(findings), *bout_sentences(findings.duel)]),
                "leaderboard",
            ),
            Headline("Judge", " ".join(judge_sentences(findings.duel)), "leaderboard"),
        ]
    topics = (
        ("Replies", "leaderboard", without_scores(stored, findings.leaderboard)),
        ("Ungraded", "leaderboard", _why_ungraded(findings.leaderboard)),
        ("Grading", "leaderboard", doubts(stored, findings.leaderboard)),
        ("Best", "leaderboard", _best(spec, findings)),
        ("Variants", "leaderboard", _variants(findings)),
        ("Power", "leaderboard", _power(findings)),
        ("Cost", "cost", _cost(findings)),
        ("Hardest", "failures", _hardest(spec, findings)),
        ("Classes", "choices", _classes(findings)),
        ("Habits", "choices", _habits(findings)),
        ("Slices", "slices", _slices(findings)),
        ("Repeats", "repeats", _repeats(findings)),
        ("Blind", "blind", blind_sentences(findings.leaderboard)),
        ("Answer key", "audit", _audit(findings)),
        ("Caution", "leaderboard", _cautions(stored, findings)),
    )
    return [
        Headline(topic, text, section)
        for topic, section, sentences in topics
        if (text := " ".join(sentences))
    ]


def _why_ungraded(rows: Sequence[Standing]) -> list[str]:
    """A sentence for each of the first few reasons why readings have no grade."""
    reasons = list(dict.fromkeys(row.why_ungraded for row in rows if row.why_ungraded))
    return [f"Some readings could not be graded: {why.rstrip('.')}." for why in reasons[:3]]


def signed(value: float, digits: int = 3) -> str:
    return f"{round(value, digits) + 0:+.{digits}f}".replace("-", "−")


def interval_words(difference: Difference) -> str:
    return " to ".join(map(signed, difference.interval))


def effect_name(column: Slice, effect: Effect) -> str:
    return f"{column.column} = {effect.value} against {effect.against or 'the rest'}"


def _best(spec: SuiteSpec, findings: Findings) -> Iterator[str]:
    if not findings.groups:
        return
    best, rivals = findings.leaderboard[0], findings.groups[0][1:]
    result = f"scores {score_text(best)}"
    if spec.pass_at is not None:
        unit = "task" if best.scored <= findings.items else "reading"
        result = f"passes {best.passed:,} of {counted(best.scored, unit)}"
    yield f"{best.label} {result} (95% interval: {interval_text(best)})."
    if best.corrected:
        yield f"Corrected by labels, it scores {corrected_text(best)}."
    if rivals:
        yield f"{listed(rivals)} cannot be told apart from it."
    elif len(findings.groups) > 1:
        yield f"It is measurably ahead of {findings.leaderboard[1].label}, which comes next."


def _winner(findings: Findings) -> Iterator[str]:
    if not findings.duel or findings.duel.unjudged or not findings.duel.ratings:
        return
    best = findings.duel.ratings[0]
    beaten = {
        pair.second if pair.difference.value > 0 else pair.first
        for pair in findings.pairs
        if best.model in (pair.first, pair.second) and pair.difference.measurable
    }
    if rivals := [row.model for row in findings.duel.ratings[1:] if row.model not in beaten]:
        yield f"{best.model} is not shown to be better than {listed(rivals)}, head to head."
    else:
        yield f"{best.model} is measurably the best."


def _cost(findings: Findings) -> Iterator[str]:
    if not (costs := findings.costs) or not (bargain := costs.bargain):
        return
    offer, within = bargain.offer, f"within {bargain.margin:g} of the best"
    price = f"{usd(offer.cost_usd)} for {counted(costs.readings, 'reading')}"
    if bargain.behind:
        best = [each for each in costs.offers if each.model == bargain.best]
        against = "".join(f" against {usd(each.cost_usd)}" for each in best)
        yield f"The cheapest model shown to be {within} is {offer.model} ({price}{against})."
        yield f"It scores {offer.score:.3f}, at most {bargain.behind.interval[1]:z.3f} behind."
    else:
        yield f"No model that is notably cheaper than {offer.model} ({price})"
        yield f"is shown to be {within}."
    if bargain.undecided:
        yield (
            f"This run cannot tell whether {listed(bargain.undecided)} would score as well for "
            "less money."
        )


def _variants(findings: Findings) -> Iterator[str]:
    if not (totals := findings.variants):
        return
    scores = (
        "{} {:.3f} ({:.2f}–{:.2f})".format(each.variant, each.score, *each.interval)
        for each in totals
    )
    yield f"Over {counted(totals[0].models, 'model')}: {', '.join(scores)}."
    if alike := [each.variant for each in totals if each.behind and not each.behind.measurable]:
        yield f"{listed(alike)} cannot be told apart from {totals[0].variant}."
    else:
        yield f"{totals[0].variant} is measurably the best."


def _power(findings: Findings) -> Iterator[str]:
    if not (power := findings.power):
        return
    if clusters := findings.leaderboard[0].clusters:
        yield f"The items fall into {counted(clusters, 'cluster')}."
    if not findings.groups[1:] and not findings.groups[0][1:]:
        yield "These figures assume a second model whose mistakes are independent of this one's."
    yield power_words(power)


def _hardest(spec: SuiteSpec, findings: Findings) -> Iterator[str]:
    rows = [row for row in findings.leaderboard if not row.blind]
    for kind in ("field", "area"):
        means = sorted(
            (fmean(value for row in rows if (value := each.of(row)) is not None), each.name)
            for each in measures(spec, rows)
            if each.kind == kind
        )
        if means and means[-1][0] - means[0][0] >= _WORTH_SAYING:
            (low, hardest), (high, easiest) = means[0], means[-1]
            yield f"The hardest {kind} is {hardest} ({low:.2f} on average),"
            yield f"and the easiest is {easiest} ({high:.2f})."
    for each in findings.missed_criteria[:1]:
        place = f" in {each.items[0]}" if len(each.items) == 1 else ""
        yield f"The criterion most missed is “{each.name}”{place}:"
        yield f"{each.missed:,} of {counted(each.graded, 'reading')}."


def _classes(findings: Findings) -> Iterator[str]:
    for confusion in (each for each in findings.confusions if each.has_class_names):
        name = confusion.field
        rows = [row for row in findings.leaderboard if row.rank and name in row.macro_f1]
        if best := max(rows, key=lambda row: row.macro_f1[name], default=None):
            which = "the best macro-F1," if rows[1:] else "a macro-F1 of"
            yield f"On {name}, {best.label} has {which} {macro_f1_text(best, name)}."
        mistakes = [
            f"“{each.expected}” taken for “{each.answered}” ({each.times:,})"
            for each in confusion.overall.commonest
            if each.times > 1 and each.answered != NO_CHOICE
        ]
        if mistakes:
            yield "The commonest confusions are" if mistakes[1:] else "The commonest confusion is"
            yield f"{listed(mistakes[:3])}."


def _habits(findings: Findings) -> Iterator[str]:
    for confusion in findings.confusions:
        default = confusion.overall.default
        # With few classes, some wrong answer is bound to be common, so it must clearly beat chance.
        if (
            default
            and default.errors >= 20
            and default.times / default.errors > (1.5 / len(confusion.classes))
        ):
            share = default.times / default.errors
            yield f"{share:.0%} of the wrong answers to {confusion.field} are “{default.answer}”."


def _slices(findings: Findings) -> Iterator[str]:
    effects = [(column, effect) for column in findings.slices for effect in column.effects]
    effects.sort(key=lambda pair: -abs(pair[1].overall.value))
    said: set[str] = set()
    for column, effect in effects:
        hit = [model for model, difference in effect.models.items() if difference.measurable]
        if (
            (hit or effect.overall.measurable)
            and column.column not in said
            and len(said) < _SLICES_NAMED
        ):
            said.add(column.column)
            overall = f"{signed(effect.overall.value)} ({interval_words(effect.overall)})"
            whose = f", measurable for {listed(hit, 3)}" if hit and len(effect.models) > 1 else ""
            yield f"{effect_name(column, effect)}: {overall}{whose}."
    if effects and not said:
        yield f"No measurable difference by {listed([each.column for each in findings.slices])}."


def _repeats(findings: Findings) -> Iterator[str]:
    if spreads := [each.spread for each in findings.repeats]:
        usual = f"a median of {median(spreads):.3f} and at most " if len(spreads) > 1 else ""
        yield f"From one repeat to the next, a model's score changes by {usual}{max(spreads):.3f}."


def _audit(findings: Findings) -> Iterator[str]:
    if not (audit := findings.audit):
        return
    models = f"{QUORUM} of the top {len(audit.panel)} models"
    if not audit.items:
        yield f"No expected answer looks wrong: on no item do {models} agree on another answer."
        return
    yield f"On {counted(len(audit.items), 'item')}, at least {models} agree with each other"
    fields = Counter(dispute.field for dispute in audit.disputes).most_common()
    counts = ", ".join(f"{name}: {count}" for name, count in fields)
    yield f"and not with the expected answer ({counts})."
    yield f"Check the expected answers of {listed(audit.items)}."


def _cautions(stored: StoredRun, findings: Findings) -> Iterator[str]:
    for answered_by, models in findings.twins.items():
        yield f"{listed(models)} were answered by one model, {answered_by}."
    for each in findings.serving:
        if len(each.answered_by) > 1:
            yield f"{each.model} was answered by several models: {listed(each.answered_by)}."
    if partial := [row.label for row in findings.leaderboard if not row.complete]:
        yield (
            "These models have no rank, because some of their readings have no grade: "
            f"{listed(partial)}."
        )
        if any(row.answered < row.readings for row in findings.leaderboard):
            yield (
                f"The run lacks some replies. `evalq status {stored.name}` says whether it is "
                "still going, and how to finish it."
            )
    if 0 < findings.items < FEW_ITEMS and any(row.scored for row in findings.leaderboard):
        yield (
            f"With {counted(findings.items, 'item')} a score says little, so look at the result "
            "for each item."
        )
    elif any(0 < (row.clusters or 0) < FEW_ITEMS for row in findings.leaderboard):
        yield f"With under {FEW_ITEMS} clusters, the intervals and tests are rough."
