"""Arguments that several commands share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.usecases.options import RunOptions

Json = Annotated[bool, Parameter(help="Print one JSON document.")]
RunName = Annotated[str | None, Parameter(help="The run's name. Default: the latest.")]
SuiteName = Annotated[
    str, Parameter(help="A built-in suite, a folder, a suite.toml, or a CSV or JSON Lines file.")
]
Budget = Annotated[float, Parameter(help="The most to spend, in USD.")]
Name = Annotated[str | None, Parameter(help="A name for the run.")]
ItemsFile = Annotated[Path | None, Parameter(help="Use these items instead of the suite's.")]
Judge = Annotated[str | None, Parameter(help="The model that judges rubrics.")]
Simulate = Annotated[bool, Parameter(help="Call only simulated models. Needs no key.")]
Wait = Annotated[bool, Parameter(help="Sleep through a pause whose end is known.")]
Where = Annotated[tuple[str, ...], Parameter(help="Only items with COLUMN=VALUE.")]
FailUnder = Annotated[
    tuple[str, ...],
    Parameter(help="Exit 4 if a model scores under [FIELD=]SCORE."),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunFlags(RunOptions):
    models: tuple[str, ...] = field()  # Required: this drops the default.
    without: Annotated[tuple[str, ...], Parameter(name="--except")] = ()
    yes: Annotated[bool, Parameter(alias="-y", help="Do not ask before spending.")] = False
    json: Json = False
