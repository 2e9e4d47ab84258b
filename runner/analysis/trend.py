"""A suite's scores over many runs, in the order of a tag or of time."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import asdict

from evalq.providers.errors import InputError
from evalq.providers.model import Model
from evalq.providers.toml_files import suggest
from evalq.runner.analysis.scoring import current_scores
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.runner.runs.state.status import read_status
from evalq.runner.runs.tags import has_tags, in_order, tags_text
from evalq.runner.words import listed, row_label
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import StorageAwayError, UnreadableError


class TrendPoint(Struct):
    """One leaderboard row of one run."""

    run: str
    model: str
    variant: str | None
    tags: dict[str, str]
    score: float
    interval: tuple[float, float]
    created: float
    items: int
    fields: dict[str, float]
    macro_f1: dict[str, float]
    simulated: bool
    notes: list[str]  # What a reader needs to know beside the score, as on the leaderboard.

    @property
    def label(self) -> str:
        return row_label(self.model, self.variant)


class Trend(Struct):
    suite: str
    by: str | None  # The tag that orders the points. With None they are in order of time.
    points: list[TrendPoint]
    warnings: list[str]

    @property
    def simulated(self) -> bool:
        return bool(self.points) and all(point.simulated for point in self.points)

    @property
    def simulated_models(self) -> list[str]:
        return list(dict.fromkeys(point.model for point in self.points if point.simulated))

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {
            "simulated": self.simulated,
            "simulated_models": self.simulated_models,
        }

    def place(self, point: TrendPoint) -> str:
        """Where a point is along the trend: its value of the tag, or else its run."""
        return point.tags[self.by] if self.by else point.run

    def lines(self) -> dict[str, list[TrendPoint]]:
        """The points of each model, under its name.

        Checkpoints often have a name each. So models that appear only once, and never two at one
        place, form one line together.
        """
        counts = Counter(point.label for point in self.points)
        once = [point for point in self.points if counts[point.label] == 1]
        are_checkpoints = 1 < len(once) == len(set(map(self.place, once)))
        joined = f"{once[0].label} … {once[-1].label}" if are_checkpoints else None
        lines = defaultdict(list)
        for point in self.points:
            lines[joined if joined and counts[point.label] == 1 else point.label].append(point)
        return dict(lines)


async def read_trend(
    store: Store,
    suite: str | None = None,
    by: str | None = None,
    tags: Mapping[str, str] = {},
    models: Sequence[str] = (),
) -> Trend:
    """With no `suite`, it is the latest to have a score that fits. `models` are names or globs."""
    every = await runs.get_runs(store, await runs.names(store))
    fitting, empty = _fitting(every, suite, by, tags, models), []
    for name in dict.fromkeys(run.suite for run in fitting if not by or by in run.tags):
        trend = await _trend_of(store, [run for run in fitting if run.suite == name], by, models)
        if trend.points:
            return trend
        empty.append(trend)
    return empty[0]


def _fitting(
    every: Sequence[Run],
    suite: str | None,
    by: str | None,
    tags: Mapping[str, str],
    models: Sequence[str],
) -> list[Run]:
    """The runs that were asked for, of which at least one has the tag `by`."""
    if not every:
        raise InputError("There are no runs yet. Start one with `evalq run SUITE --tag step=0`.")
    found = [run for run in every if suite in (None, run.suite)]
    if suite and not found:
        suites = dict.fromkeys(run.suite for run in every)
        raise InputError(f"There is no run of a suite named {suite}. {suggest(suite, suites)}")
    which = f"No run of {suite}" if suite else "No run"
    if not (found := [run for run in found if has_tags(run.tags, tags)]):
        raise InputError(f"{which} has {tags_text(tags)}. `evalq runs` shows the tags.")
    if models and not (found := [run for run in found if _named(run, models)]):
        raise InputError(f"{which} has the model {listed(models)}. Check --models.")
    if by and not any(by in run.tags for run in found):
        known = dict.fromkeys(name for run in found for name in run.tags)
        advice = suggest(by, known) if known else f"Start runs with --tag {by}=VALUE."
        raise InputError(f"{which} has the tag {by}. {advice}")
    return found


async def _trend_of(
    store: Store, of_a_suite: Sequence[Run], by: str | None, models: Sequence[str]
) -> Trend:
    trend, item_sets = Trend(of_a_suite[0].suite, by, [], []), dict[object, str]()
    left_out: dict[str, list[str]] = defaultdict(list)
    chosen = sorted(of_a_suite, key=lambda run: run.created)
    if by:
        if untagged := [run.name for run in chosen if by not in run.tags]:
            left_out[f"no tag {by}"] = untagged
        values = in_order(list(dict.fromkeys(run.tags[by] for run in chosen if by in run.tags)))
        chosen = [run for value in values for run in chosen if run.tags.get(by) == value]
    for run in chosen:
        try:
            stored = await load_run(store, run.name)
            trend.points += await _points(store, stored, _named(run, models), left_out, item_sets)
        except StorageAwayError:
            raise
        except UnreadableError:
            left_out["it cannot be read, and `evalq report RUN` says why"].append(run.name)
    trend.warnings = [f"Left out ({why}): {listed(names)}." for why, names in left_out.items()]
    if len(item_sets) > 1:
        trend.warnings.append(
            f"{listed(list(item_sets.values()))} have different items or versions of the suite, "
            "so their scores may differ for that reason alone. `evalq compare A B` uses only the "
            "items that two runs share."
        )
    if by and (replayed := await _replayed(store, trend, chosen)):
        trend.warnings.append(
            f"Every reply at {by} {listed(replayed)} came from the cache, so the score only "
            "repeats an earlier run's. If the model's weights had changed, serve them again and "
            "rerun with --fresh, or give each checkpoint its own `version` in evalq.toml."
        )
    return trend


async def _replayed(store: Store, trend: Trend, chosen: Sequence[Run]) -> list[str]:
    """The places whose runs called no model, and only repeat the score of another place.

    This happens when new weights are served under a name whose replies are cached. A cached
    baseline in a run that also calls a new checkpoint is expected, so it does not count.
    """
    first_places: dict[tuple[str, float], str] = {}
    repeats: dict[str, list[bool]] = defaultdict(list)
    places = {point.run: trend.place(point) for point in trend.points}
    for point in sorted(trend.points, key=lambda point: point.created):
        first = first_places.setdefault((point.label, point.score), places[point.run])
        repeats[point.run].append(first != places[point.run])
    suspects = [run for run in chosen if run.name in repeats and all(repeats[run.name])]
    statuses = {run.name: await read_status(store, run) for run in suspects}
    cached = (name for name, it in statuses.items() if it.cached == it.readings)
    return list(dict.fromkeys(places[name] for name in cached))


async def _points(
    store: Store,
    stored: StoredRun,
    models: Sequence[Model],
    left_out: dict[str, list[str]],
    item_sets: dict[object, str],
) -> list[TrendPoint]:
    """The run's points. It adds what it leaves out to `left_out`, and its items to `item_sets`."""
    run, snapshot, points = stored.run, stored.snapshot, []
    if not stored.kind.scores_the_suite:
        left_out["no score over the whole suite"].append(run.name)
        return []
    scores = await current_scores(store, stored)
    for model in models:
        if not (score := scores.get(model.name)) or not score.rows:
            why = "nothing was graded" if score and not score.ungraded else "not finished"
            left_out[why].append(f"{model.name} in {run.name}")
            continue
        item_sets.setdefault((snapshot.spec.version, score.items_hash), run.name)
        points += [
            TrendPoint(
                run=run.name,
                model=model.name,
                variant=row.variant,
                tags=run.tags,
                score=row.score,
                interval=row.interval,
                created=run.created,
                items=snapshot.item_count,
                fields=row.fields,
                macro_f1=row.macro_f1,
                simulated=model.simulated or bool(run.judge and run.judge.simulated),
                notes=row.notes,
            )
            for row in score.rows
        ]
    return points


def _named(run: Run, patterns: Sequence[str]) -> list[Model]:
    """The run's models that these names or globs mean, or with none all of them."""
    globs = [form.format(it) for it in patterns for form in ("{}", "*/{}", "{}@*", "*/{}@*")]
    return [it for it in run.models if any(fnmatchcase(it.name, glob) for glob in globs or ["*"])]
