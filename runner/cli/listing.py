"""`init`, `suites`, `models` and `completion`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from evalq.providers import price_list
from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.model import Params
from evalq.providers.prices import rates
from evalq.providers.toml_files import suggest
from evalq.runner.cli.main import build_app
from evalq.runner.cli.options import Json
from evalq.runner.cli.output import note, out, plain, print_json, say, table
from evalq.runner.settings import Settings
from evalq.runner.suites.built_in import built_in_folders, built_in_names
from evalq.runner.suites.file import read_source
from evalq.runner.suites.scaffold import copy_suite, write_empty_key
from evalq.runner.suites.suite import open_suite
from evalq.runner.words import usd


def init(
    folder: Annotated[
        Path | None, Parameter(help="Where to write it. Default: my-suite, or my-NAME.")
    ] = None,
    /,
    *,
    source: Annotated[
        str | None,
        Parameter(name="--from", help="A built-in suite to copy; with --images, any suite."),
    ] = None,
    images: Annotated[
        Path | None, Parameter(help="With --from: a folder of your own images to ask about.")
    ] = None,
    json: Json = False,
) -> None:
    if source and not images and not built_in_folders(source):
        raise InputError(
            f"There is no built-in suite {source}. {suggest(source, built_in_names())}"
        )
    folder = folder or Path(f"my-{Path(source or 'suite').name}")
    if images and not source:
        raise InputError("--images needs a suite that says what to ask. Add --from dashboard.")
    if images and source:
        suite = open_suite(source, home=Settings.load().home)
        files = write_empty_key(suite, source, images, folder)
    else:
        files = copy_suite(source, folder)
    if json:
        print_json({"suite": str(folder), "files": list(map(str, files))})
        return
    say("\n".join(map(str, files)))
    first = f"Fill in {files[1]} ({files[0].name} lists the values), then try" if images else "Try"
    note(f"{first}: evalq run {shlex.quote(str(folder))} --models all --simulate")


def suites(*, json: Json = False) -> None:
    files = [read_source(str(folder)).file for folder in built_in_folders()]
    if json:
        print_json(
            [
                {"name": file.name, "version": file.version, "description": file.description}
                for file in files
            ]
        )
        return
    grid = table("suite", ">version", "description")
    grid.columns[0].no_wrap = True
    for file in files:
        grid.add_row(plain(file.name, "bold"), str(file.version), plain(file.description))
    out.print(grid)


def models(
    *,
    simulate: Annotated[bool, Parameter(help="List the simulated models instead.")] = False,
    refresh_prices: Annotated[
        bool, Parameter(help="First fetch today's list of prices, for all later commands.")
    ] = False,
    json: Json = False,
) -> None:
    catalog = Settings.load().catalog
    if refresh_prices:
        price_list.refresh(catalog.env.get("EVALQ_PRICES_URL"))
    names = catalog.simulated_names if simulate else catalog.config.models
    rows = [_describe(catalog, name) for name in names]
    rows += [_describe_app(catalog, name) for name in catalog.apps.named if not simulate]
    if json:
        print_json(rows)
        return
    grid = table("model", ">in", ">out", "images", "status")
    grid.columns[0].no_wrap = True
    for row in rows:
        prices = (row["input_usd"], row["output_usd"])
        grid.add_row(
            plain(str(row["name"])),
            *map(_price_text, prices),
            "yes" if row["vision"] else "no",
            plain(str(row["status"]), "green" if row["usable"] else "dim"),
        )
    out.print(grid)
    note("Prices are for a million tokens. Any other PROVIDER/ID can be named too.", "dim")
    if not simulate:
        note(f"They are {price_list.edition().in_words}.", "dim")


def _price_text(price: object) -> str:
    if not isinstance(price, int | float):
        return "unknown"
    return f"${price:.2f}" if price >= 0.01 else usd(price)


def _describe(catalog: Catalog, name: str) -> dict[str, object]:
    model, entry = catalog.resolve(name, Params()), catalog.config.entry(name)
    variable, price = catalog.missing_key(model), rates(model)
    routed = variable and entry.openrouter and not catalog.missing_key_of("openrouter")
    if entry.retired:
        status = f"retired: {entry.retired}"
    elif entry.same_as:
        status = f"answered by {entry.same_as}"
    elif catalog.refusal(name):
        status = "needs `evalq trust`"
    elif variable:
        status = "ready, through OpenRouter" if routed else f"set {variable}"
    else:
        status = "ready"
    return {
        "name": name,
        "protocol": model.protocol,
        "vision": model.vision,
        "input_usd": price.input if price else None,
        "output_usd": price.output if price else None,
        "efforts": model.quirks.efforts,
        "retired": bool(entry.retired),
        "same_as": entry.same_as,
        "usable": status.startswith("ready"),
        "status": status,
    }


def _describe_app(catalog: Catalog, name: str) -> dict[str, object]:
    """Describes an app without loading it, since listing models must not run the user's code."""
    entry, variable = catalog.apps.named[name].entry, catalog.apps.missing_key(name)
    status = f"set {variable}" if variable else "ready, your own app"
    if catalog.refusal(name):
        status = "needs `evalq trust`"
    return {
        "name": name,
        "protocol": entry.kind,
        "vision": True,
        "input_usd": entry.price.input if entry.price else None,
        "output_usd": entry.price.output if entry.price else None,
        "efforts": [],
        "retired": False,
        "same_as": None,
        "usable": status.startswith("ready"),
        "status": status,
    }


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="Your shell.")],
    /,
    *,
    json: Json = False,
) -> None:
    script = build_app().generate_completion(shell=shell)
    if json:
        print_json({"shell": shell, "script": script})
    else:
        print(script)
