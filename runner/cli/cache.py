"""The `cache` commands, which measure, check, prune, export and import what is stored."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import App, Parameter
from cyclopts.validators import Number
from rich.filesize import decimal
from rich.prompt import Confirm

from evalq.providers.errors import InputError
from evalq.runner.archive import verifying
from evalq.runner.archive.exporting import export_run
from evalq.runner.archive.pruning import Pruned, Pruning
from evalq.runner.archive.stats import Stats, read_stats
from evalq.runner.cli.options import Json, RunName
from evalq.runner.cli.output import err, note, print_json, print_result, say, warn
from evalq.runner.cli.terminal import Terminal
from evalq.runner.exits import STOPPED_SHORT
from evalq.runner.local.connect import open_store
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.state.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases.moving import move_everything
from evalq.runner.words import counted, listed, usd
from evalq.workers.store import moves, upkeep
from evalq.workers.store.storage import normal_url

_OLD_AFTER_DAYS = 30
_IMPORT_HELP = "Add an exported run, or restore its lost files. The same as `evalq import`."

cache = App(name="cache", help="Measure, check, prune, export or import what is stored.")


@cache.command
async def stats(*, json: Json = False) -> None:
    """Show how much is stored, and what it has saved."""
    settings = Settings.load()
    async with open_store(settings) as store:
        found = await read_stats(store)
    if json:
        print_json(found)
        return
    if found.replies_url:
        files = f"{found.files:,} ({decimal(found.file_bytes)}), in {found.replies_url}"
    elif settings.shared_redis_url and not settings.replies_url:
        files = "none: set EVALQ_REPLIES_URL to keep replies out of Redis"
    else:
        files = "none yet: the next run moves the replies, or `evalq cache move`"
    lines = {
        "Runs": f"{found.runs:,}",
        "Replies": f"{found.replies:,} ({decimal(found.reply_bytes)})",
        "Prompts and images": f"{found.blobs:,} ({decimal(found.blob_bytes)})",
        "Files": files,
        "Redis memory": decimal(found.redis_bytes),
        "Readings": f"{found.readings:,} answered, {found.cached:,} of them from the cache",
        "Spent": _spent(found),
        "Saved by the cache": _money(found.saved_usd, found.simulated_saved_usd),
    }
    for title, text in lines.items():
        say(f"{title:<20}{text}")


@cache.command
async def prune(
    *runs: Annotated[str, Parameter(help="Delete just these runs.")],
    older_than: Annotated[
        float | None,
        Parameter(
            help="Delete runs older than this many days. Default: 30.", validator=Number(gte=0)
        ),
    ] = None,
    keep: Annotated[
        int | None, Parameter(help="Keep this many of the newest runs.", validator=Number(gte=0))
    ] = None,
    yes: Annotated[bool, Parameter(alias="-y", help="Delete without asking.")] = False,
    dry_run: Annotated[bool, Parameter(help="Only show what would be deleted.")] = False,
    json: Json = False,
) -> None:
    """Delete old runs, and the replies that no kept run needs. Shows what would go first."""
    if runs and (older_than, keep) != (None, None):
        raise InputError("Name the runs to delete, or choose by --older-than and --keep; not both.")
    if older_than is None:
        older_than = _OLD_AFTER_DAYS if keep is None else 0
    settings = Settings.load()
    async with open_store(settings) as store:
        pruning = Pruning(store, shrinks_files=not settings.shared_redis_url)
        await pruning.choose(runs, older_than, keep or 0)
        if labels := await pruning.labels_at_stake():
            warn(
                f"{counted(labels, 'label')} would be deleted too, and people's labels cannot be "
                "recreated. `evalq cache export RUN` keeps a run with its labels."
            )
        result = await (pruning.delete() if yes and not dry_run else pruning.preview())
        asks = sys.stdin.isatty() and sys.stderr.isatty() and not (yes or dry_run or json)
        if asks and _finds_any(result):
            _show_pruned(result)
            if not Confirm.ask("Delete them?", console=err, default=False):
                return
            result = await pruning.delete()
    if json:
        print_json(result)
    else:
        _show_pruned(result)
    if not result.deleted and _finds_any(result):
        note("Nothing was deleted. Add --yes to delete; a deleted reply must be bought again.")


@cache.command
async def export(
    run: RunName = None,
    /,
    file: Annotated[Path | None, Parameter(help="Default: RUN.evalq.")] = None,
    *,
    json: Json = False,
) -> None:
    """Write a run, with its prompts, images, replies and grades, to one file."""
    async with open_store(Settings.load()) as store:
        stored = await load_run(store, run)
        path = file or Path(f"{stored.name}.evalq")
        status = await read_status(store, stored.run)
        summary = await export_run(store, stored, path)
    size = path.stat().st_size
    document = msgspec.to_builtins(summary) | {"file": str(path), "bytes": size}
    print_result(document, f"Exported {summary.described} to {path} ({decimal(size)}).", json)
    if status.state != "done":
        warn(f"{stored.name} is unfinished, so the file lacks some readings.")


cache.command("evalq.runner.cli.importing:import_", name="import", help=_IMPORT_HELP)


@cache.command
async def move(*, json: Json = False) -> int:
    """Move replies out of Redis now, those of earlier releases too. Runs and workers also do."""
    async with open_store(Settings.load()) as store:
        await store.raise_format()
        await move_everything(store, Terminal())
        usage, place = await moves.occupancy(store), await store.files.recorded()
        is_done = not any(await moves.backlog(store))
    files = f"{counted(usage.files, 'file')} ({decimal(usage.file_bytes)})"
    where = f"in {files} in {place.url}" if place else "in Redis, compressed"
    print_result(
        usage, f"Replies are stored {where}. Redis takes {decimal(usage.redis_bytes)}.", json
    )
    if not is_done:
        warn("Earlier runs are not all moved. Repeat this command to move the rest.")
    return 0 if is_done else STOPPED_SHORT


@cache.command
async def verify(
    *,
    forget: Annotated[
        bool, Parameter(help="Forget the lost replies, so that `evalq resume` buys it again.")
    ] = False,
    json: Json = False,
) -> int:
    """Read every file of replies, and name those that are missing or damaged."""
    async with open_store(Settings.load(), start_over=forget) as store:
        with err.status("Reading the files"):
            found = await verifying.verify(store, forget=forget)
    if json:
        print_json(found)
    elif found.bad_files:
        _show_losses(found)
    else:
        say(f"Read {counted(found.files, 'file')}. None is missing or damaged.")
    return STOPPED_SHORT if found.bad_files and not found.forgotten else 0


def _show_losses(found: verifying.Verified) -> None:
    for fault in found.bad_files:
        say(fault, "red")
    say(
        f"{'Gave up' if found.forgotten else 'Lost'}: "
        f"{_replies(found.lost_replies)}, and {found.lost_prompts:,} prompts, images and items."
    )
    for run, count in found.readings.items():
        say(f"  {run}: {counted(count, 'reading')}")
    if not found.forgotten:
        note(
            "Put the files back, or restore each exported run with `evalq cache import FILE`. If "
            "you cannot, `evalq cache verify --forget` removes the lost replies from the cache."
        )
        return
    if found.lost_prompts:
        note("Running the same suite again restores its prompts, images and items.")
    if found.readings:
        note("`evalq resume RUN` buys a run's lost replies again.")


@cache.command
async def relocate(*, json: Json = False) -> None:
    """Record EVALQ_REPLIES_URL as the replies' place, once their files are copied there."""
    settings = Settings.load()
    if not settings.replies_url:
        raise InputError("Set EVALQ_REPLIES_URL to the place to which you have copied the files.")
    url = normal_url(settings.replies_url)
    async with open_store(settings.without_replies_url(), reads_replies=False) as store:
        with err.status("Reading the files"):
            files = await upkeep.relocate(store, url)
    text = f"Replies are now stored in {url}, in {counted(files, 'file')}."
    print_result({"replies_url": url, "files": files}, text, json)


def _money(total_usd: float, simulated_usd: float) -> str:
    real = usd(max(0.0, round(total_usd - simulated_usd, 9)))
    return f"{real}, and {usd(simulated_usd)} on simulated models" if simulated_usd else real


def _spent(found: Stats) -> str:
    known = found.spent_usd or not (found.unpriced_calls or found.unconfirmed_usd)
    parts = [_money(found.spent_usd, found.simulated_spent_usd) if known else usd(None)]
    if found.unpriced_calls:
        parts.append(f"{counted(found.unpriced_calls, 'call')} of unknown cost")
    if found.unconfirmed_usd:
        parts.append(f"{usd(found.unconfirmed_usd)} unconfirmed")
    return "; ".join(parts)


def _replies(count: int) -> str:
    return counted(count, "reply", "replies")


def _finds_any(result: Pruned) -> bool:
    return bool(result.runs or result.replies or result.blobs or result.labels)


def _show_pruned(result: Pruned) -> None:
    if _finds_any(result):
        verb = "Deleted" if result.deleted else "Would delete"
        say(
            f"{verb} {counted(len(result.runs), 'run')}, "
            + (f"{counted(result.labels, 'label')}, " if result.labels else "")
            + f"{_replies(result.replies)} and {result.blobs:,} prompts and images "
            f"({decimal(result.bytes)})."
        )
    else:
        say("There is nothing to delete.")
    for name in result.runs:
        say(f"  {name}")
    for name in result.unfinished:
        note(
            f"{name} was kept, because it has queued calls. `evalq cancel {name}` drops them.",
            "yellow",
        )
    for fault in result.bad_files:
        note(f"{fault}, so it stays. See `evalq cache verify`.", "yellow")
    if result.damaged:
        note(
            f"No reply is deleted, because a part of {listed(result.damaged)} is lost. Restore a "
            "run with `evalq cache import FILE`, or delete it with `evalq cache prune RUN`.",
            "yellow",
        )
    if result.postponed:
        note(
            "A run is in progress and may need any reply. Prune again when it has ended.", "yellow"
        )
