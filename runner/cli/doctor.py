"""The `doctor` command, which checks the setup and the models."""

from typing import Annotated

from cyclopts import Parameter

from evalq.providers import price_list
from evalq.runner.cli.options import Json
from evalq.runner.cli.output import err, out, plain, print_json, say, table
from evalq.runner.doctor.probe import Checkup
from evalq.runner.exits import STOPPED_SHORT
from evalq.runner.settings import Settings
from evalq.runner.usecases.doctor import Diagnosis, Forecast, diagnose
from evalq.runner.words import counted, duration, listed, usd

_MOST_IDS_SHOWN = 12
_ABILITY = {True: "yes", False: "no", None: ""}
_UNITS = {"requests": "rpm", "tokens": "tpm", "input_tokens": "in", "output_tokens": "out"}


async def doctor(
    suite: Annotated[
        str | None, Parameter(help="Also estimate the time and the cost of this suite.")
    ] = None,
    *,
    models: Annotated[
        tuple[str, ...],
        Parameter(help="Default: the models in evalq.toml, and a cheap one for each API key."),
    ] = (),
    simulate: Annotated[bool, Parameter(help="Check the simulated models instead.")] = False,
    json: Json = False,
) -> int:
    with err.status("Checking"):
        found = await diagnose(Settings.load(), models, suite, simulate=simulate)
    if json:
        print_json(found)
    else:
        show_diagnosis(found)
    return 0 if found.ok else STOPPED_SHORT


def show_diagnosis(found: Diagnosis) -> None:
    redis = found.redis
    say(f"Redis    {redis.reason or f'ok: {redis.address}'}", "" if redis.ok else "red")
    for warning in redis.warnings:
        say(f"         {warning}", "yellow")
    if replies := found.replies:
        where = (
            replies.url or "in Redis, compressed. Set EVALQ_REPLIES_URL to use less of its memory"
        )
        say(f"Replies  {replies.reason or f'ok: {where}'}", "" if replies.ok else "red")
    say(f"Prices   {price_list.edition().in_words}")
    if found.models:
        _show_models(found.models)
    for provider, ids in found.not_in_catalog.items():
        say(
            f"Not in the catalog, and usable as {provider}/ID: {listed(ids, _MOST_IDS_SHOWN)}",
            "dim",
        )
    if found.suite:
        _show_forecast(found.suite)
    for note in found.notes:
        say(note, "yellow")
    if found.models:
        _show_summary(found)


def _show_summary(found: Diagnosis) -> None:
    checked = {name: each for name, each in found.models.items() if each.checked}
    unchecked = len(found.models) - len(checked)
    if checked:
        usable = sum(each.ok for each in checked.values())
        calls = counted(sum(each.calls for each in checked.values()), "call")
        simulated = all(name.startswith("sim/") for name in checked)
        cost = "were simulated" if simulated else f"cost {usd(found.spent_usd)}"
        if any(each.ok and each.input_usd is None for each in checked.values()):
            cost = f"{cost}, and more at unknown prices" if found.spent_usd else "have no price"
        summary = f"{usable} of {counted(len(checked), 'model')} can be used"
        colour = "green" if found.ok else "yellow" if usable == len(checked) else "red"
        say(f"{summary}. The {calls} {cost}.", colour)
    if unchecked:
        models = counted(unchecked, "other model" if checked else "model")
        say(f"{models} could not be checked from this machine.", "yellow")


def _show_models(models: dict[str, Checkup]) -> None:
    grid = table("model", "answers", "images", "schema", ">$ in/out", "limits a minute")
    for name, found in models.items():
        price = "unknown" if found.ok else ""
        if found.input_usd is not None:
            price = f"{found.input_usd:g}/{found.output_usd:g}"
        failure = plain("no", "red") if found.checked else plain("not checked", "yellow")
        grid.add_row(
            plain(name),
            plain(f"in {found.latency_s:.1f} s", "green") if found.ok else failure,
            _ABILITY[found.vision],
            _ABILITY[found.schema],
            price,
            ", ".join(f"{limit:,.0f} {_UNITS[kind]}" for kind, limit in found.limits.items()),
        )
    out.print("", grid, "", sep="\n")
    for name, found in models.items():
        if found.reason:
            say(f"{name}: {found.reason}", "red" if found.checked else "yellow")
        for note in found.notes:
            say(f"{name}: {note}", "yellow")


def _show_forecast(suite: Forecast) -> None:
    cost = usd(suite.estimated_usd)
    if suite.estimated_range_usd:
        cost += " (from {} to {})".format(*map(usd, suite.estimated_range_usd))
    say(f"Suite    {suite.name}: {counted(suite.readings, 'reading')}, {suite.cached:,} cached")
    say(f"Estimate {cost}")
    if suite.held_by:
        say(f"Time     at least {duration(suite.least_s)} ({suite.held_by})")
    for warning in suite.warnings:
        say(warning, "yellow")
