"""`EvalRun`, which the functions of the Python API return."""

import heapq
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.installing import need
from evalq.providers.private_files import write_private
from evalq.runner.analysis.gates import breaches, parse_gates
from evalq.runner.analysis.intervals import DEFAULT_MARGIN
from evalq.runner.api.blocking import blocking
from evalq.runner.api.display import Display, template
from evalq.runner.api.inputs import FilePath, Gates, Names, Where, as_texts
from evalq.runner.local.connect import open_store
from evalq.runner.report.doubts import doubts
from evalq.runner.report.measures import interval_text, measures, score_text
from evalq.runner.runs.planning.plan_words import plan_lines
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.state.lanes import State
from evalq.runner.runs.state.progress import headline, reasons
from evalq.runner.settings import Settings
from evalq.runner.usecases.exporting import exported_table
from evalq.runner.usecases.work import RunResult, graded
from evalq.runner.words import simulated_notice
from evalq.workers.values import as_text

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")

_WORST_SHOWN = 5
_TEXT_SHOWN = 200


class GateError(AssertionError):
    """A score is too low, or not known. `result` is what the call would have returned."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class EvalRun:
    """A run.

    Its attributes keep the values they had when it was returned; its methods read anew.
    """

    def __init__(self, settings: Settings, result: RunResult) -> None:
        self._settings, self._result = settings, result

    @property
    def name(self) -> str:
        return self._result.stored.name

    @property
    def state(self) -> State:
        return self._result.status.state

    @property
    def tags(self) -> dict[str, str]:
        return dict(self._result.stored.run.tags)

    @property
    def spent_usd(self) -> float | None:
        """What this run paid, judges included. None if the prices are not known."""
        return self._result.status.spent_usd

    @property
    def scores(self) -> dict[str, float | None]:
        """Each model's score, or None if some of its readings have no reply or no grade."""
        stored, models = self._result.stored, self._result.status.models
        # A pick stops asking most models early, and those get no score.
        every = stored.snapshot.item_count * stored.readings_an_item // len(models)
        least = every if stored.kind.stops_early else 0
        return {name: it.score if it.readings >= least else None for name, it in models.items()}

    @property
    def model(self) -> str | None:
        """The model that `pick` chose, or None if it has chosen none."""
        return self._result.status.model or None

    @property
    def problems(self) -> list[str]:
        """Why the run stopped early or some readings have no grade, and what to do about it."""
        return [*self._result.errors, *reasons(self._result.status)]

    @property
    def status(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return as_dict(self._result.as_json())

    @property
    def replies(self) -> dict[str, str | None]:
        """Each model's reply, in a run that asked each model once, as `evalq.ask` does."""
        if self._result.status.readings > len(self._result.status.models):
            raise InputError(f"{self.name} has several replies of each model. Use rows().")
        return {row["model"]: row["reply"] for row in self.rows()}

    def rows(
        self, where: Where = (), *, columns: Names = (), item_columns: bool = False
    ) -> list[dict[str, Any]]:
        """One dict for each reading, as `evalq export` writes them."""
        pages = self._pages(as_texts(where), as_texts(columns), item_columns, list)
        return [row for page in blocking(pages) for row in page]

    def to_pandas(
        self, where: Where = (), *, columns: Names = (), item_columns: bool = False
    ) -> "DataFrame":
        pandas = need("pandas", "pandas", "to_pandas")

        def as_frame(rows: list[dict[str, Any]]) -> Any:
            return pandas.DataFrame(list(map(_with_one_copy_of_the_reply, rows)), dtype=object)

        # A page at a time, since the rows take more memory than the table does.
        pages = self._pages(as_texts(where), as_texts(columns), item_columns, as_frame)
        frames = blocking(pages) or [pandas.DataFrame()]
        # Arrow's strings would copy each text again for every column that holds it.
        with pandas.option_context("mode.string_storage", "python"):
            frame: DataFrame = pandas.concat(frames, ignore_index=True).infer_objects()
        return frame

    def report(
        self, *, html: FilePath | None = None, where: Where = (), margin: float = DEFAULT_MARGIN
    ) -> dict[str, Any]:
        """The findings, as `evalq report --json` prints them. `html` gets the whole report."""
        from evalq.runner.usecases.findings import report  # Imported late: scipy is slow.

        found = blocking(
            report(
                self._settings,
                self._stored_name,
                where=as_texts(where),
                html=bool(html),
                margin=margin,
            )
        )
        if html:
            Path(html).parent.mkdir(parents=True, exist_ok=True)
            write_private(Path(html), found.html)
        return as_dict(found.as_json())

    def assert_at_least(self, score: Gates) -> None:
        """Raises GateError, with the worst readings, unless every model is graded and scores this.

        `{"FIELD": 0.9}` asks it of one field or check.
        """
        __tracebackhide__ = True
        if not (wanted := as_texts(score)):
            raise InputError("Say what score is needed, from 0 to 1.")
        blocking(self._assert_at_least(wanted))

    async def _assert_at_least(self, wanted: Sequence[str]) -> None:
        __tracebackhide__ = True
        stored = self._result.stored
        gates = parse_gates(wanted, stored.snapshot.spec, stored.kind)
        async with open_store(self._settings) as store:
            now = await graded(store, await load_run(store, self._stored_name), gates)
        if not now.gate_failures:
            for doubt in now.gate_notes:
                Display(False).warn(doubt)
            return
        failing = {(row.model, row.variant) for row in now.standings if breaches(gates, [row])}
        pages = await self._pages((), (), False, list)
        rows = [row for page in pages for row in page if (row["model"], row["variant"]) in failing]
        worst = _worst(rows, [gate.field for gate in gates])
        lines = [*now.gate_failures, *EvalRun(self._settings, now)._lines()]
        if worst:
            lines += ["", "The worst readings:", *map(_described, worst)]
            lines += [f"`evalq show {self.name} ITEM` has all of one."]
        raise GateError("\n".join(lines), self)

    async def _pages(
        self,
        where: Sequence[str],
        columns: Sequence[str],
        item_columns: bool,
        convert: Callable[[list[dict[str, Any]]], T],
    ) -> list[T]:
        async with open_store(self._settings) as store:
            stored = await load_run(store, self._stored_name)
            table = await exported_table(store, stored, where, columns, item_columns)
            return [convert(list(map(as_dict, page))) async for page in table.pages]

    @property
    def _stored_name(self) -> str:
        if self._result.is_dry_run:
            raise InputError("A dry run has no readings. Run it without `dry_run`.")
        return self.name

    def _lines(self) -> list[str]:
        result = self._result
        if result.plan and result.is_dry_run:
            plan = plan_lines(result.plan)
            lines = ["A dry run", *(f"{title}: {text}" for title, text in plan.items())]
        else:
            lines = [headline(result.status), *self.problems]
            if result.stored.kind.scores_the_suite:
                lines += doubts(result.stored, result.standings)
        if result.picker and self.state == "done":
            from evalq.runner.pick.claims import claims  # Imported late: numpy is slow.

            lines.append(f"Picked: {self.model or 'no model is good enough'}")
            lines += claims(result.picker, decided=True)
        if result.page_url:
            lines.append(f"Live page: {result.page_url}")
        return list(filter(None, [*lines, simulated_notice(result.stored.run)]))

    def __repr__(self) -> str:
        rows = () if self._result.picker else self._result.standings
        scores = []
        for row in rows:
            beside = filter(None, [interval_text(row), *row.notes])
            scores.append(f"  {score_text(row):>5}  {row.label}  {', '.join(beside)}".rstrip())
        first, *rest = self._lines()
        return "\n".join([first, *scores, *rest])

    def _repr_html_(self) -> str:
        # A pick's scores are over different items, so they make no leaderboard.
        rows = () if self._result.picker else self._result.standings
        shown = measures(self._result.stored.snapshot.spec, rows)
        return template("run.html").render(rows=rows, shown=shown, lines=self._lines())


def as_dict(document: object) -> dict[str, Any]:
    """Converts through JSON, so that it equals what the command prints: no tuples, no NaN."""
    return msgspec.json.decode(msgspec.json.encode(document), type=dict[str, Any])


def _with_one_copy_of_the_reply(row: dict[str, Any]) -> dict[str, Any]:
    """The answer, and what each check read, are often the whole reply. They can share its text."""
    reply = row.get("reply")
    for cells in (row, row.get("read")):
        if reply and isinstance(cells, dict):
            cells.update({name: reply for name, value in cells.items() if value == reply})
    return row


def _worst(rows: list[dict[str, Any]], fields: Sequence[str | None]) -> list[dict[str, Any]]:
    """The graded rows that score lowest on the gated fields. `problems` covers the ungraded."""

    def least(row: dict[str, Any]) -> float:
        values = (row["grades"].get(field) if field else row["score"] for field in fields)
        return min((value for value in values if value is not None), default=1.0)

    return heapq.nsmallest(_WORST_SHOWN, (row for row in rows if least(row) < 1), key=least)


def _described(row: dict[str, Any]) -> str:
    title = f"  {row['model']}, item {row['item']}: score {row['score'] or 0:.2f}"
    if row["outcome"] != "ok":
        title += f", {row['outcome']}"
    missed = {name: row["reasons"].get(name) for name, grade in row["grades"].items() if grade < 1}
    parts = {
        "expected": as_text(row["expected"] or None),
        "reply": row["reply"] or "(empty)",
        "missed": "; ".join(f"{name} ({why})" if why else name for name, why in missed.items()),
    }
    lines = (f"    {name}: {_cut(text)}" for name, text in parts.items() if text)
    return "\n".join([title, *lines])


def _cut(text: str) -> str:
    """Keeps both ends of a long text, where answers usually are, and escapes control codes."""
    if len(text) > _TEXT_SHOWN:
        text = f"{text[: _TEXT_SHOWN // 2]} … {text[-_TEXT_SHOWN // 2 :]}"
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
