"""Arguments that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Json = Annotated[bool, Parameter(help="Print one JSON document.")]
RunName = Annotated[str | None, Parameter(help="The run's name. Default: the latest.")]
Name = Annotated[str | None, Parameter(help="A name for the run.")]
Where = Annotated[tuple[str, ...], Parameter(help="Only items with COLUMN=VALUE.")]
Tags = Annotated[tuple[str, ...], Parameter(help="Only runs with the tag NAME=VALUE.")]
MARGIN = Parameter(help="The least difference in score that matters: to detect, or to give up.")
FailUnder = Annotated[
    tuple[str, ...], Parameter(help="Exit 4 if a model scores under [FIELD=]SCORE.")
]
