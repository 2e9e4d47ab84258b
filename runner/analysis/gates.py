"""`--fail-under`: the lowest score that every model must reach."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from evalq.providers.errors import InputError
from evalq.runner.analysis.macro_f1 import may_classify
from evalq.runner.analysis.standing import Standing
from evalq.runner.grading.spec import SuiteSpec
from evalq.runner.runs.kinds import RunKind
from evalq.runner.words import counted, listed

# `macro_f1` for every check that has one, or `macro_f1.CHECK` or `CHECK.macro_f1` for one.
_MACRO_F1 = re.compile(r"(?:(.+)\.)?macro[-_ ]?f1(?:\.(.+))?", re.IGNORECASE)


class Gate(NamedTuple):
    field: str | None
    least: float
    of_macro_f1: bool = False  # With no `field`, it applies to each check that has a macro-F1.

    @property
    def subject(self) -> str:
        if self.of_macro_f1:
            return f"the macro-F1 of {self.field}" if self.field else "macro-F1"
        return self.field or "score"

    def value(self, row: Standing) -> float | None:
        values = row.macro_f1 if self.of_macro_f1 else row.fields
        if self.field:
            return values.get(self.field)
        return min(values.values(), default=None) if self.of_macro_f1 else row.score

    def lower_end(self, row: Standing) -> float | None:
        """The lower end of its 95% interval. A field's score has none."""
        if self.of_macro_f1:
            ends = row.macro_f1_interval.items()
            return min((low for name, (low, _) in ends if self.field in (None, name)), default=None)
        interval = row.corrected.interval if row.corrected else row.interval
        return interval[0] if interval and not self.field else None


def parse_gates(texts: Sequence[str], spec: SuiteSpec, kind: RunKind) -> list[Gate]:
    if texts:
        kind.refuse("gate")
    gates = []
    for text in texts:
        field, _, number = text.rpartition("=")
        try:
            least = float(number)
        except ValueError:
            least = -1
        if not 0 <= least <= 1:
            raise InputError(f"--fail-under {text}: write a score from 0 to 1, or FIELD=SCORE.")
        if not field or field in spec.rules:
            gates.append(Gate(field or None, least))
        elif named := _MACRO_F1.fullmatch(field):
            gates.append(Gate(_classifying(text, named[1] or named[2], spec), least, True))
        else:
            raise InputError(f"--fail-under {text}: the suite grades only {', '.join(spec.rules)}.")
    return gates


def _classifying(text: str, check: str | None, spec: SuiteSpec) -> str | None:
    if not (possible := may_classify(spec)):
        raise InputError(
            f'--fail-under {text}: macro-F1 needs a check with grade = "choice" whose `choices` '
            "are class names, and the suite has none. Add one, or gate the score."
        )
    if check and check not in possible:
        raise InputError(f"--fail-under {text}: there is a macro-F1 only for {listed(possible)}.")
    return check


def breaches(gates: Sequence[Gate], standings: Sequence[Standing]) -> list[str]:
    """Return the gate failures. Ungraded readings fail a gate, and unclear ones count as wrong."""
    found = []
    for row in standings if gates else ():
        if row.shortfall:
            found.append(f"{row.label}: {row.shortfall}")
            continue
        for gate in gates:
            value, least = gate.value(row), gate.least
            if value is None or round(value, 9) < least:
                shown = "none" if value is None else f"{value:.3f}"
                breach = f"{row.label}: {gate.subject} is {shown}, under {least:g}"
                if gate == Gate(None, least) and row.score_range and row.score_range[1] >= least:
                    breach += f", until a judge settles {counted(row.unclear, 'unclear reading')}"
                found.append(breach)
    return found


def weak_passes(gates: Sequence[Gate], standings: Sequence[Standing]) -> list[str]:
    """Notes on scores that pass a gate, but whose 95% interval reaches below it."""
    strictest = {gate.subject: gate for gate in sorted(gates, key=lambda gate: gate.least)}
    found = []
    for row in (row for row in standings if not breaches(gates, [row])):
        for gate in strictest.values():
            if (low := gate.lower_end(row)) is not None and low < gate.least:
                bar = f"{gate.least:g}" + (f" for {gate.subject}" if gate.of_macro_f1 else "")
                is_corrected = row.corrected and not gate.of_macro_f1
                which = "corrected by labels, its" if is_corrected else "its"
                found.append(
                    f"{row.label} passes {bar} on these items, but {which} 95% interval "
                    f"reaches down to {low:.3f}: on new items it may not."
                )
    return found


def checked_margin(margin: float) -> float:
    if not 0 < margin <= 1:
        raise InputError(f"--margin {margin:g}: write a difference in score, over 0 and up to 1.")
    return margin
