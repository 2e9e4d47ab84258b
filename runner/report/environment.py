"""How every page's templates are read: whatever they are given is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from evalq.runner.words import counted, duration, simulated_mark, simulated_notice, usd


def templates_of(package: str) -> Environment:
    templates = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(usd=usd, counted=counted, duration=duration)
    templates.globals.update(simulated_notice=simulated_notice, simulated_mark=simulated_mark)
    return templates
