"""Sets up Jinja for every HTML page, with escaping always on."""

import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from evalq.runner.words import (
    counted,
    duration,
    listed,
    simulated_mark,
    simulated_notice,
    spent,
    usd,
)
from evalq.workers.values import as_text

# A message has its commands in backticks. Those in a quoted reply are the model's own, and stay.
split_at_code = re.compile(r"(“[^”]*”|`[^`“]+`)").split


def templates_of(package: str) -> Environment:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("evalq.runner.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        usd=usd, spent=spent, counted=counted, duration=duration, listed=listed, as_text=as_text
    )
    templates.globals.update(simulated_notice=simulated_notice, simulated_mark=simulated_mark)
    templates.globals.update(split_at_code=split_at_code)
    return templates
