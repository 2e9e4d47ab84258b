"""Arguments that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Json = Annotated[bool, Parameter(help="Print one JSON document.")]
RunName = Annotated[str | None, Parameter(help="The run's name. Default: the latest.")]
Name = Annotated[str | None, Parameter(help="A name for the run.")]
Where = Annotated[tuple[str, ...], Parameter(help="Use only the items with COLUMN=VALUE.")]
Tags = Annotated[tuple[str, ...], Parameter(help="Only runs with the tag NAME=VALUE.")]
MARGIN = Parameter(
    help="The smallest gap in score that matters to you. evalq says how many items are "
    "needed to detect it."
)
FailUnder = Annotated[
    tuple[str, ...],
    Parameter(help="Exit with status 4 if a model scores under SCORE, or under FIELD=SCORE."),
]
