"""`show`."""

from textwrap import indent
from typing import Annotated

import msgspec
from cyclopts import Parameter
from cyclopts.validators import Number
from rich.rule import Rule

from evalq.providers.errors import InputError
from evalq.runner.cli.options import Json, RunName
from evalq.runner.cli.output import out, plain, print_json, say, say_if_simulated, table
from evalq.runner.local.connect import open_store
from evalq.runner.report.measures import seconds
from evalq.runner.runs.results.rows import ExportedRow
from evalq.runner.runs.results.transcript import TranscriptTurn, ends_with_reply
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.usecases.readings import (
    FoundItems,
    ItemResult,
    Wanted,
    find_items,
    read_item,
)
from evalq.runner.words import counted, usd
from evalq.workers.judging import extra_text
from evalq.workers.values import as_text

ReadingsWhere = Annotated[
    tuple[str, ...],
    Parameter(help="Only COLUMN=VALUE, of the item or of score, outcome, status, model, variant."),
]

_ITEMS_SHOWN = 20
_LONGEST_VALUE = 80
_RULE_IN_A_PIPE = 80
_MARKS = {1.0: ("✓", "green"), 0.0: ("✗", "red")}
_CALL_STYLES = {
    "evidence": "cyan",
    "action": "green",
    "disruptive": "yellow",
    "error": "red",
    "unrun": "cyan",
}


async def show(
    run: RunName = None,
    item: Annotated[str | None, Parameter(help="The item's id.")] = None,
    /,
    *,
    failed: Annotated[
        bool, Parameter(help="Show only wrong, partly right, failed and ungraded answers.")
    ] = False,
    where: ReadingsWhere = (),
    limit: Annotated[
        int | None,
        Parameter(
            help=f"How many items. Default: {_ITEMS_SHOWN}, or all with --json.",
            validator=Number(gte=1),
        ),
    ] = None,
    json: Json = False,
) -> None:
    async with open_store(Settings.load()) as store:
        stored = await load_run(store, run)
        if item is None and not (failed or where or limit or stored.run.relayed):
            raise InputError(
                "Name an item, as in `evalq show RUN ITEM`, or give --failed or --where."
            )
        wanted, found = Wanted(stored, where, failed), None
        if item is None:
            found = await find_items(
                store, stored, wanted, limit if json else limit or _ITEMS_SHOWN
            )
            items = found.items
        else:
            items = [await read_item(store, stored, item, wanted)]
    if json:
        print_json(found or items[0])
        return
    for each in items:
        _show_item(each, stored.snapshot.repeats > 1)
        if found:
            out.print()
    if found:
        say(_tally(found), "bold")
    say_if_simulated(stored.run)


def _tally(found: FoundItems) -> str:
    if not found.items:
        return f"No reading of {found.run} matches."
    counts = f"{counted(found.total_readings, 'reading')} of {counted(found.total_items, 'item')}."
    if len(found.items) == found.total_items:
        return counts
    return f"{counts} Above are those of the first {len(found.items):,}; --limit shows more."


def _heading(title: str) -> None:
    """Output to a pipe is very wide, and a rule that long would wrap in a CI log."""
    width = None if out.is_terminal else max(_RULE_IN_A_PIPE, len(title) + 4)
    out.print(Rule(plain(title, "bold"), align="left"), width=width)


def _show_item(found: ItemResult, repeated: bool) -> None:
    rows, reference = found.readings, found.reference
    for variant, prompt in found.prompts.items():
        _heading(f"{found.item} {variant}".strip())
        say(prompt.rstrip())
    if rows[0].expected:
        say(f"\n[expected]\n{msgspec.json.encode(rows[0].expected).decode()}")
    if reference:
        say(f"\n[reference]\n{reference.strip()}")
    for row in rows:
        _show_row(row, repeated)


def _show_transcript(turns: list[TranscriptTurn]) -> None:
    for number, turn in enumerate(turns, start=1):
        if turn.user or turn.user_cost_usd:
            label = _label("to the model" if turn.model else "user", turn.user_cost_usd)
            say(f"{label} {turn.user or '(ends the conversation)'}", "dim")
        if number == len(turns) > 1 and not (turn.text or turn.calls or turn.output_tokens):
            break  # The simulated user had the last word.
        if turn.reasoning:
            say(f"[reasoning] {turn.reasoning}", "dim")
        name = f"call {number} to {turn.model}" if turn.model else f"turn {number}"
        say(f"{_label(name, turn.cost_usd, turn.latency_s)} {turn.text}".rstrip())
        for use in turn.calls:
            notes = [use.kind, use.shows and f"shows {use.shows}", use.state and f"now {use.state}"]
            notes += [seconds(use.latency_s) if isinstance(use.latency_s, float) else None]
            heading = f"  {use.tool} {use.arguments}  ({', '.join(filter(None, notes))})"
            if turn.model:  # An app runs its own tools, and evalq does not see whether it did.
                heading = f"  {use.tool} {use.arguments}"
            say(heading, _CALL_STYLES[use.kind])
            if use.result:
                say(indent(use.result.rstrip(), "    "), "dim")
        if turn.notice:
            say(f"  [{turn.notice}]", "dim")


def _label(name: str, cost_usd: float | None, latency_s: float | None = None) -> str:
    parts = name, usd(cost_usd) if cost_usd else None, seconds(latency_s)
    return f"[{', '.join(filter(None, parts))}]"


def _show_row(row: ExportedRow, repeated: bool) -> None:
    title = [row.model, row.variant, f"repeat {row.repeat}" if repeated else None]
    title += [row.status if row.score is None else f"score {row.score:.2f}"]
    title += [row.outcome if row.outcome != "ok" else None]
    title += [usd(row.cost_usd)] if row.reply is not None and row.cost_usd is not None else []
    out.print()
    _heading(", ".join(filter(None, title)))
    _show_transcript(row.transcript)
    if row.reasoning and not any(turn.reasoning for turn in row.transcript if not turn.model):
        say(f"[reasoning]\n{row.reasoning}\n[reply]", "dim")
    if not ends_with_reply(row.transcript, row.reply):
        if row.transcript and row.transcript[-1].model:
            say("[reply]", "dim")
        if row.reply or (row.reply is not None and not row.tool_calls):
            say(row.reply)
        is_listed = any(turn.calls for turn in row.transcript if not turn.model)
        for call in () if is_listed else row.tool_calls:
            say(f"{call['name']} {as_text(call['arguments'])}", "cyan")
    for name, value in row.extra.items():
        say(f"[{name}] {extra_text(value)}", "dim")
    if row.error:
        say(row.error, "red")
    if row.outcome == "ungraded" and row.judge_reply is not None:
        say(f"The judge said: {row.judge_reply}", "dim")
    grid = table("", "", "")
    grid.show_header = False
    for name, grade in row.grades.items():
        mark = plain(*_MARKS.get(grade, (f"{grade:.2f}", "yellow")))
        grid.add_row(
            mark, plain(name), plain(row.reasons.get(name) or _what_was_read(row, name), "dim")
        )
        for part, amount in row.parts.get(name, {}).items():
            grid.add_row("", plain(f"  {part}", "dim"), plain(f"{amount:g}", "dim"))
    if row.grades:
        out.print(grid)


def _what_was_read(row: ExportedRow, name: str) -> str:
    if name not in row.read:
        return ""
    value = row.read[name]
    if value is None:
        return "no value was read"
    is_whole = value == row.reply and len(value) > _LONGEST_VALUE
    return "" if is_whole else f"read {as_text(value)}"
