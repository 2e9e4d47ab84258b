"""Counts a run's readings into the leaderboard, in one pass so that any run fits in memory.

This is the only place that counts readings. The gradebook lays their grades out for statistics.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from math import fsum
from zlib import crc32

from msgspec import UNSET

from evalq.runner.analysis.areas import area_scores
from evalq.runner.analysis.blindness import CanaryKeys, Sight
from evalq.runner.analysis.correction import Graded, Sample
from evalq.runner.analysis.intervals import Mean
from evalq.runner.analysis.macro_f1 import ClassChecks, MacroF1
from evalq.runner.analysis.pass_at_k import PassRates, estimate_all
from evalq.runner.analysis.standing import MOST_ITEMS_LISTED, ItemScore, Standing, is_full
from evalq.runner.grading.grade import Grade
from evalq.runner.grading.spec import SuiteSpec
from evalq.runner.grading.version import GRADERS_VERSION
from evalq.runner.runs.results.labels import Draw
from evalq.runner.runs.results.readings import GradedReading
from evalq.runner.runs.snapshot import StoredRun

_SHOWN_OF_A_REPLY = 160


class _Means:
    def __init__(self) -> None:
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._counts: defaultdict[str, int] = defaultdict(int)

    def add(self, values: Mapping[str, float], names: Iterable[str] | None = None) -> None:
        totals, counts = self._totals, self._counts
        for name in values if names is None else names:
            if name in values:
                totals[name] += values[name]
                counts[name] += 1

    def result(self) -> dict[str, float]:
        return {name: total / self._counts[name] for name, total in self._totals.items()}


class _Tally:
    """Counts one row's readings. Plain counts go straight into `row`; `finish` adds the rest."""

    def __init__(self, row: Standing, spec: SuiteSpec, keys: CanaryKeys, draw: Draw | None) -> None:
        self.row = row
        self.classes: defaultdict[str, MacroF1] = defaultdict(MacroF1)
        self._rules = list(spec.rules)
        self._items, self._readings = Mean(), Mean()
        self._fields, self._areas, self._rates = _Means(), _Means(), _Means()
        self._sample = Sample(draw) if draw else None
        self._sight = Sight(keys)
        self._pass_rates = PassRates(spec.pass_at_k)
        self._all_pass_rates = PassRates(spec.pass_at_k, estimate_all)
        self._latencies_ms: Counter[int] = Counter()
        self._answered_by: Counter[str] = Counter()
        self._cost_nanousd: int | None = 0
        # What the unclear readings would add to the two totals, if they were all right.
        self._unclear_of_items = self._unclear_of_readings = 0.0

    def add_item(self, repeats: list[GradedReading]) -> None:
        """Repeats are averaged first: they are not independent, as different items are."""
        unclear_before = self._unclear_of_readings
        if not (scores := [score for each in repeats if (score := self._add(each)) is not None]):
            return
        mean, passed = fsum(scores) / len(scores), sum(map(is_full, scores))
        item = repeats[0].item
        self.row.passed += passed
        self._unclear_of_items += (self._unclear_of_readings - unclear_before) / len(scores)
        self._pass_rates.add_item(len(scores), passed, item.cluster)
        self._all_pass_rates.add_item(len(scores), passed, item.cluster)
        self._items.add(mean, item.cluster)
        if len(self.row.items) < MOST_ITEMS_LISTED:
            self.row.items[item.id] = ItemScore(mean, passed, len(scores))

    def _add(self, reading: GradedReading) -> float | None:
        row, item = self.row, reading.item
        row.readings += 1
        if (grade := reading.grade) is None:
            row.failed += reading.record.status == "failed"
            return None
        row.outcomes[grade.outcome] = row.outcomes.get(grade.outcome, 0) + 1
        self._add_service(reading)
        _add_doubts(row, reading, grade)
        if grade.outcome == "ungraded":
            return None
        if grade.score is not None:  # An item with nothing to grade has no score.
            self._readings.add(grade.score)
            if grade.best is not None:
                self._unclear_of_readings += grade.best - grade.score
        # The sample corrects the grader's own score. An overruled one would be corrected twice.
        if self._sample and (own := reading.graders_score) is not None:
            self._sample.add(reading.place.number, Graded(item.unit, own), reading.sample_label)
        self._fields.add(grade.grades, self._rules)
        if grade.rates:
            self._rates.add(grade.rates)
        if item.criteria or item.conduct:
            self._areas.add(area_scores(item, grade.grades))
        if grade.was_read and not self._is_other_json(grade):
            self._sight.add(grade.grades, grade.answer, item.cluster)
        return grade.score

    def _add_service(self, reading: GradedReading) -> None:
        cost, latency_ms = reading.cost_nanousd, reading.latency_ms
        if self._cost_nanousd is not None:
            self._cost_nanousd = None if cost is None else self._cost_nanousd + cost
        if latency_ms is not None:
            self._latencies_ms[latency_ms] += 1
        if answered_by := reading.calls[-1].reply.answered_by:
            self._answered_by[answered_by] += 1
        if reading.record.attempts > len(reading.record.trail):
            self.row.retried += 1

    def _is_other_json(self, grade: Grade) -> bool:
        """Whether the answer is JSON with none of the suite's fields, which is no sign of
        blindness."""
        answer = grade.answer
        if not isinstance(answer, dict) or not answer.keys().isdisjoint(self._rules):
            return False
        return bool(answer) and all(value is None for value in grade.read.values())

    def finish(self, class_checks: Iterable[str]) -> Standing:
        row, items = self.row, self._items
        row.answered, row.scored = sum(row.outcomes.values()), self._readings.count
        row.graded = row.answered - row.outcomes.get("ungraded", 0)
        if row.graded == row.answered and (score := items.value) is not None:
            row.score, row.interval = score, items.interval
            row.score_range = score, min(1.0, score + self._unclear_of_items / items.count)
            found = {it: self.classes[it].result() for it in class_checks if it in self.classes}
            row.macro_f1 = {name: each.score for name, each in found.items()}
            row.macro_f1_interval = {name: each.interval for name, each in found.items()}
        least, unknown = self._readings.total, row.readings - row.graded
        if possible := row.scored + unknown:
            row.bounds = least / possible, (least + unknown + self._unclear_of_readings) / possible
        row.fields, row.areas = self._fields.result(), self._areas.result()
        row.rates, row.blind = self._rates.result(), self._sight.blindness
        row.pass_at_k = {} if unknown else self._pass_rates.result()
        row.pass_hat_k = {} if unknown else self._all_pass_rates.result()
        row.clusters = items.independent if items.independent < items.count else None
        if self._cost_nanousd is not None and row.answered:
            row.cost_usd = self._cost_nanousd / 1e9
        row.median_latency_s = _quantile_s(self._latencies_ms, 0.5)
        row.p95_latency_s = _quantile_s(self._latencies_ms, 0.95)
        row.answered_by = [name for name, _ in self._answered_by.most_common()]
        if self._sample:
            corrected, row.labels = self._sample.result()
            row.corrected = corrected or UNSET
        return row


def _add_doubts(row: Standing, reading: GradedReading, grade: Grade) -> None:
    """Counts what must be known in order to trust the row's score."""
    last = reading.calls[-1].reply
    row.judged |= bool(reading.judge_calls)
    row.overruled += bool(reading.overruled)
    row.renewed += reading.renewed
    row.unparsed_calls += grade.unparsed_call
    row.near_misses += grade.near_miss
    row.outdated += grade.version < GRADERS_VERSION
    row.schemas_in_prompt += last.schema_in_prompt
    if why := last.unknown_stop:
        row.unknown_stops[why] = row.unknown_stops.get(why, 0) + 1
    if grade.outcome == "ok":
        return
    reply = reading.reply or last
    if grade.outcome == "unclear":  # Four characters make roughly one token.
        prompt_tokens = last.usage.input_tokens if last.usage else len(reading.item.question) // 4
        row.unclear_tokens += prompt_tokens + len(reply.text) // 4
    elif grade.outcome == "truncated":
        row.cut_off += last.stop == "truncated"
    elif grade.outcome == "ungraded":  # A traceback may follow the error's first line.
        row.why_ungraded = row.why_ungraded or (grade.error or "").partition("\n")[0]
    elif grade.outcome == "unparsable" and not row.unparsable_reply:
        said = reply.reasoning if grade.error else reply.text
        end = f"…{said[-_SHOWN_OF_A_REPLY:]}" if len(said) > _SHOWN_OF_A_REPLY else said
        row.unparsable_reply = reading.item.id, f"({grade.error}) {end}" if grade.error else end


class Leaderboard:
    def __init__(self, stored: StoredRun, draw: Draw | None = None) -> None:
        self._stored, self._draw = stored, draw
        self._keys = CanaryKeys(stored.snapshot.spec)
        self._class_checks = ClassChecks(stored.snapshot.spec)
        self._item_count = 0
        self.items_hash = 0  # Two runs have the same one if their items have the same ids.
        self._tallies: dict[tuple[str, str | None], _Tally] = {}

    def add(self, page: Iterable[GradedReading]) -> None:
        """Add a page of readings, which must hold every repeat of its items."""
        groups, items = defaultdict(list), {}
        for reading in page:
            item = reading.item
            groups[reading.model, reading.variant, item.id].append(reading)
            items[item.id] = item
        self._item_count += len(items)
        for item in items.values():
            self._keys.add(item)
            self._class_checks.add(item)
            self.items_hash += crc32(item.id.encode())
        classifies = bool(self._class_checks.names)
        for (model, variant, _), repeats in groups.items():
            if (model, variant) not in self._tallies:
                self._tallies[model, variant] = self._new_tally(repeats[0])
            tally = self._tallies[model, variant]
            tally.add_item(repeats)
            for name, answers in self._class_checks.answers(repeats) if classifies else ():
                tally.classes[name].add_item(answers, repeats[0].item.cluster)

    def _new_tally(self, first: GradedReading) -> _Tally:
        snapshot, model = self._stored.snapshot, self._stored.run.models[first.place.model]
        row = Standing(first.model, first.variant, unanswered_items=snapshot.unanswered)
        row.default_cap = model.default_cap
        row.max_output_tokens = None if model.default_cap else model.params.max_output_tokens
        return _Tally(row, snapshot.spec, self._keys, self._draw)

    def standings(self, *, ranked: bool = True) -> list[Standing]:
        rows = [tally.finish(self._class_checks.names) for tally in self._tallies.values()]
        for row in rows if self._item_count > MOST_ITEMS_LISTED else ():
            row.items = {}
        rows.sort(
            key=lambda row: (bool(row.blind), not row.complete, not row.scored, -(row.score or 0))
        )
        rivals = [row for row in rows if ranked and row.complete and row.scored and not row.blind]
        scores = [round(row.score or 0, 9) for row in rivals]
        for row, score in zip(rivals, scores, strict=True):
            row.rank = scores.index(score) + 1
        return rows


def _quantile_s(counts_by_ms: Counter[int], share: float) -> float | None:
    values = sorted(counts_by_ms)
    rank = counts_by_ms.total() * share
    running = accumulate(counts_by_ms[value] for value in values)
    return next((ms / 1000 for ms, seen in zip(values, running, strict=True) if seen >= rank), None)
