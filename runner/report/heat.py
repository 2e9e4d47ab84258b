"""The page's coloured tables. Each cell links to the readings behind it."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from msgspec.structs import replace

from evalq.runner.analysis.choices import NO_CHOICE, Confusion, Matrix
from evalq.runner.analysis.criteria import ItemPasses
from evalq.runner.analysis.differences import Difference
from evalq.runner.analysis.findings import Findings
from evalq.runner.analysis.slices import Slice
from evalq.runner.analysis.standing import Standing
from evalq.runner.report.headlines import interval_words, signed
from evalq.runner.report.measures import Measure, is_pass_or_fail, listed_items

MOST_PAIRS, BEST_COMPARED = 780, 10  # 40 models have that many pairs.

_MATRIX_CORNER = "answered\N{NO-BREAK SPACE}→ expected\N{NO-BREAK SPACE}↓"
MOST_CLASSES_IN_A_MATRIX = 16  # More would not fit the page, and get a list.
_MOST_CLASSES_LISTED = 100
_FULL_COLOUR_AT = 0.25  # A difference of this size gets the strongest colour.
_LEVEL_TITLE_CHARACTERS = 100  # Column titles that total more than this are drawn vertically.


class HeatCell(NamedTuple):
    text: str = ""
    tone: float = 0.0  # From -1, bad, to 1, good.
    link: str = ""
    hint: str = ""
    strong: bool = False


class Heat(NamedTuple):
    titles: Sequence[str]
    rows: Sequence[tuple[str, Sequence[HeatCell]]]
    corner: str = ""

    @property
    def crowded(self) -> bool:
        words = (title.replace("-", " ").split() or [""] for title in self.titles)
        return sum(max(5, *map(len, each)) + 1 for each in words) > _LEVEL_TITLE_CHARACTERS


def link(**filters: object) -> str:
    chosen = {name: value for name, value in filters.items() if value is not None}
    return f"#readings?{urlencode(chosen)}"


def by_measure(standings: Sequence[Standing], shown: Sequence[Measure]) -> Heat:
    def cells(row: Standing) -> Iterable[HeatCell]:
        for each in shown:
            value = each.of(row)
            kind = "field" if each.kind == "canary" else each.kind
            href = link(model=row.label, **{kind: each.name})
            score = 1 - value if value is not None and each.kind == "rate" else value
            yield _scored(score, href, each.text(row))

    return _by_model([each.title for each in shown], standings, cells)


def by_item(standings: Sequence[Standing]) -> Heat | None:
    items, as_counts = listed_items(standings), is_pass_or_fail(standings)

    def cells(row: Standing) -> Iterable[HeatCell]:
        for item in items:
            if (result := row.items.get(item)) is None:
                yield HeatCell()
                continue
            href = link(model=row.label, item=item)
            passes = _passes(result.passed, result.repeats, href)
            yield passes if as_counts else _scored(result.score, href)._replace(hint=passes.hint)

    return _by_model(items, standings, cells) if items else None


def by_criterion(standings: Sequence[Standing], item: ItemPasses) -> Heat:
    def cells(row: Standing) -> Iterable[HeatCell]:
        for name, counts in item.passes.items():
            yield _passes(*counts[row.label], link(model=row.label, item=item.item, field=name))

    return _by_model([name.replace("_", " ") for name in item.passes], standings, cells)


def by_value(standings: Sequence[Standing], column: Slice) -> Heat:
    gaps = {effect.value: effect.models for effect in column.effects}
    two_sided = [effect for effect in column.effects if effect.against]

    def cells(row: Standing) -> Iterable[HeatCell]:
        for value, score in column.scores[row.label].items():
            cell = _scored(score, link(model=row.label, slice=f"{column.column}={value}"))
            if not two_sided and (gap := gaps.get(value, {}).get(row.label)):
                hint = f"{signed(gap.value)} against the rest ({interval_words(gap)})"
                cell = cell._replace(hint=hint, strong=gap.measurable)
            yield cell
        for effect in two_sided:
            href = link(model=row.label, slice=f"{column.column}={effect.value}")
            gap = effect.models.get(row.label)
            yield _gap(gap, href, digits=3)
            yield HeatCell(interval_words(gap) if gap else "")

    titles = [f"{value.replace('_', ' ')} ({count:,})" for value, count in column.items.items()]
    return _by_model(titles + ["difference", "95%"] * len(two_sided), standings, cells)


def pair_matrix(findings: Findings) -> Heat:
    """Each row's score less each column's. Of many models, only the best few get a column."""
    labels = [row.label for row in findings.leaderboard if row.scored and not row.blind]
    is_whole = len(findings.pairs) <= MOST_PAIRS
    higher = set(labels if is_whole else labels[:BEST_COMPARED])
    gaps = {(it.first, it.second): it.difference for it in findings.pairs if it.first in higher}
    rows, columns = labels[:-1], labels[1:]
    if not is_whole:
        rows, columns = labels[1:], labels[:BEST_COMPARED]
        gaps = {(second, first): _reversed(gap) for (first, second), gap in gaps.items()}
    links = {row: link(model=row) for row in rows}
    cells = [[_gap(gaps.get((row, column)), links[row]) for column in columns] for row in rows]
    return Heat(columns, list(zip(rows, cells, strict=True)))


def _reversed(gap: Difference) -> Difference:
    return replace(gap, value=-gap.value, interval=(-gap.interval[1], -gap.interval[0]))


def confusion_matrix(confusion: Confusion, matrix: Matrix, model: str | None) -> Heat:
    whose = {"model": model} if model else {"sighted": 1}
    strays = any(counts[-1] for counts in matrix.counts)
    answers = [*confusion.classes, NO_CHOICE] if strays else confusion.classes
    rows = []
    for at, (key, counts) in enumerate(zip(confusion.classes, matrix.counts, strict=True)):
        cells = [
            HeatCell(
                f"{count:,}",
                count / sum(counts) if answer == key else -((count / sum(counts)) ** 0.5),
                link(**whose, field=confusion.field, expected=key, answer=answer),
                f"{count / sum(counts):.0%} of the readings that expect {key}",
            )
            if count
            else HeatCell()
            for answer, count in zip(answers, counts, strict=False)
        ]
        href = link(**whose, field=confusion.field, expected=key)
        rows.append((key, [*cells, _share(matrix.recall[at], href), _share(matrix.f1[at], href)]))
    precision = [
        _share(value, link(**whose, field=confusion.field, answer=answer))
        for answer, value in zip(confusion.classes, matrix.precision, strict=True)
    ]
    rows.append(("precision", precision))
    titles = [answer.replace("_", " ") for answer in answers]
    return Heat([*titles, "recall", "F1"], rows, _MATRIX_CORNER)


def by_class(confusion: Confusion, matrix: Matrix, model: str | None) -> Heat:
    whose = {"model": model} if model else {"sighted": 1}
    every, rows = matrix.weakest_first(), []
    for at in every[:_MOST_CLASSES_LISTED]:
        name = confusion.classes[at]
        answering = link(**whose, field=confusion.field, answer=name)
        expecting = link(**whose, field=confusion.field, expected=name)
        cells = [
            _scored(matrix.precision[at], answering),
            _scored(matrix.recall[at], expecting),
            _scored(matrix.f1[at], expecting),
            HeatCell(f"{matrix.support[at]:,}", link=expecting),
        ]
        rows.append((name, cells))
    corner = f"the weakest {len(rows)} of {len(every):,}" if every[len(rows) :] else "weakest first"
    return Heat(["precision", "recall", "F1", "support"], rows, corner)


def _by_model(
    titles: Sequence[str], rows: Sequence[Standing], cells: Callable[[Standing], Iterable[HeatCell]]
) -> Heat:
    return Heat(titles, [(row.label, list(cells(row))) for row in rows if row.graded])


def _scored(score: float | None, href: str, text: str = "") -> HeatCell:
    if score is None:
        return HeatCell()
    tone = (score - 0.8) / 0.4 if score >= 0.8 else (score - 0.8) / 0.8
    return HeatCell(text or f"{score:.2f}", tone, href)


def _passes(passed: int, repeats: int, href: str) -> HeatCell:
    if not repeats:
        return HeatCell()
    cell = _scored(passed / repeats, href, f"{passed}/{repeats}")
    return cell._replace(hint=f"passed {passed} of {repeats} repeats")


def _share(value: float | None, href: str) -> HeatCell:
    return HeatCell() if value is None else HeatCell(f"{value:.0%}", link=href, strong=True)


def _gap(gap: Difference | None, href: str, digits: int = 2) -> HeatCell:
    if gap is None:
        return HeatCell()
    size = min(1.0, 0.2 + abs(gap.value) / _FULL_COLOUR_AT) if gap.measurable else 0.0
    hint = f"95%: {interval_words(gap)}, on {gap.items:,} items"
    tone = size if gap.value > 0 else -size
    return HeatCell(signed(gap.value, digits), tone, href, hint, gap.measurable)
