"""The figures that stand beside a score, in the order in which every view shows them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from evalq.runner.analysis.intervals import Estimate
from evalq.runner.analysis.standing import Standing
from evalq.runner.grading.spec import SuiteSpec


class Measure(NamedTuple):
    name: str
    kind: Literal["rate", "field", "canary", "area"]

    def of(self, row: Standing) -> float | None:
        values = {"rate": row.rates, "area": row.areas}.get(self.kind, row.fields)
        return values.get(self.name)

    def text(self, row: Standing) -> str:
        value = self.of(row)
        return "" if value is None else format(value, ".1%" if self.kind == "rate" else ".2f")

    @property
    def title(self) -> str:
        return self.name.replace("_", " ") + {"rate": "↓", "canary": "†"}.get(self.kind, "")


def measures(spec: SuiteSpec, standings: Sequence[Standing]) -> list[Measure]:
    areas = dict.fromkeys(area for row in standings for area in row.areas)
    every = [
        *(Measure(name, "rate") for name in spec.rates),
        *(Measure(name, "field") for name, rule in spec.rules.items() if not rule.canary),
        *(Measure(name, "canary") for name, rule in spec.rules.items() if rule.canary),
        *(Measure(area, "area") for area in areas),
    ]
    return [each for each in every if any(each.of(row) is not None for row in standings)]


def legend(shown: Sequence[Measure]) -> str:
    meanings = {
        "rate": "↓ Lower is better.",
        "canary": "† A canary: an easy control question, which does not count in the score.",
    }
    kinds = {each.kind for each in shown}
    return "  ".join(meaning for kind, meaning in meanings.items() if kind in kinds)


def listed_items(standings: Sequence[Standing]) -> list[str]:
    return list(dict.fromkeys(item for row in standings for item in row.items))


def is_pass_or_fail(standings: Sequence[Standing]) -> bool:
    results = (result for row in standings for result in row.items.values())
    return all(each.passed == round(each.score * each.repeats, 9) for each in results)


def score_text(row: Standing) -> str:
    """Format the score, or a dash if it is incomplete and could be mistaken for the full score."""
    return f"{row.score:.3f}" if row.complete and row.score is not None else "–"


def interval_text(row: Standing) -> str:
    return "{:.2f}–{:.2f}".format(*row.interval) if row.complete and row.interval else ""


def corrected_text(row: Standing) -> str:
    return _estimate_text(row.corrected or None)


def _estimate_text(found: Estimate | None) -> str:
    return "{:.3f} ({:.2f}–{:.2f})".format(found.score, *found.interval) if found else ""


def estimate_columns(rows: Sequence[Standing]) -> dict[str, list[str]]:
    """The columns that have intervals of their own, by title: macro-F1 and pass@k."""
    names = dict.fromkeys(name for row in rows for name in row.macro_f1)
    checks = len({name for row in rows for name in row.fields})
    columns = {
        f"{name} macro-F1" if checks > 1 else "macro-F1": [macro_f1_text(row, name) for row in rows]
        for name in names
        if 2 * len(names) >= checks  # Otherwise the suite is not mainly about classification.
    }
    return columns | _pass_columns(rows)


def macro_f1_text(row: Standing, name: str) -> str:
    if not row.complete or name not in row.macro_f1:
        return ""
    return _estimate_text(Estimate(row.macro_f1[name], row.macro_f1_interval[name]))


def _pass_columns(rows: Sequence[Standing]) -> dict[str, list[str]]:
    """The pass@k and pass^k columns by title. A lone pass@1 that equals the score is left out."""
    ks = sorted({k for row in rows for k in row.pass_at_k})
    if ks == [1] and all(
        abs(each.score - (row.score or 0)) < 1e-9 for row in rows for each in row.pass_at_k.values()
    ):
        return {}
    one = {f"pass@{k}": [row.pass_at_k.get(k) for row in rows] for k in ks}
    every = {f"pass^{k}": [row.pass_hat_k.get(k) for row in rows] for k in ks if k > 1}
    return {title: list(map(_estimate_text, found)) for title, found in (one | every).items()}


def agreement_text(row: Standing) -> str:
    if not row.labels or row.labels.agreement is None:
        return ""
    return f"{row.labels.agreement:.0%} of {row.labels.labelled:,}"


def passed_text(row: Standing) -> str:
    return f"{row.passed:,}/{row.scored:,}" if row.complete else "–"


def seconds(latency_s: float | None) -> str:
    return "" if latency_s is None else f"{latency_s:.{2 if latency_s < 10 else 1}f} s"
