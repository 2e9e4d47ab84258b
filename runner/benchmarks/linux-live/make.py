"""Makes the items: one for each variant in `causes/`, with names and numbers drawn from a seed."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

# The model is offered these too, though no incident has them.
_DECOYS = {
    "corrupt-database": "the database's file is damaged",
    "name-resolution": "a host name does not resolve",
    "out-of-memory": "a service is killed for want of memory",
    "traffic-spike": "there are more requests than the shop can serve",
}
_PEOPLE = ("dev1", "dev2", "contractor", "intern", "analyst", "tester")
# The log of changes draws on these and on the other causes' entries, so the true one blends in.
_HARMLESS_CHANGES = (
    "ops: tidied the comments in nginx.conf",
    "billing: archived last month's invoices",
    "ops: tested a restore of last night's backup",
    "security: reviewed the permissions under /etc",
    "search: rebuilt its index",
    "ops: listed the certificates that expire this quarter",
    "ops: rotated the logs",
)


def items(seed: int) -> Iterator[dict[str, Any]]:
    files = sorted(Path(__file__).with_name("causes").glob("*.toml"))
    causes = {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}
    meanings = sorted(({name: it["meaning"] for name, it in causes.items()} | _DECOYS).items())
    offered = {"meanings": [list(it) for it in meanings], "choices": [name for name, _ in meanings]}
    variants = [(name, it) for name, cause in causes.items() for it in cause["variants"]]
    entries = [*_HARMLESS_CHANGES, *(it["change"] for it in causes.values() if "change" in it)]
    # The model sees the id, so its number must say nothing of the cause.
    numbers = Random(seed).sample(range(1000, 10000), len(variants))
    for number, (name, variant) in sorted(zip(numbers, variants, strict=True)):
        incident = _incident(causes[name] | variant, entries, Random(f"{seed}/{number}"))
        yield {"id": f"INC-{number}", "cause": name, **incident, **offered}


def _incident(written: dict[str, Any], entries: list[str], random: Random) -> dict[str, Any]:
    """Draws the incident's values, and puts them and the variant's own in place of `{{ name }}`."""
    shop_port, stock_port, unused_port = random.sample(range(8000, 8400), 3)
    release = random.randrange(20, 90)
    world = {"shop_port": shop_port, "stock_port": stock_port, "release": release}
    values = world | written | {"unused_port": unused_port, "person": random.choice(_PEOPLE)}
    values["next_release"] = release + 1

    def filled(text: str) -> str:
        return re.sub(r"\{\{ (\w+) \}\}", lambda found: filled(str(values[found[1]])), text)

    true = [written["change"]] if written.get("change") else []
    changes = true + random.sample([it for it in entries if it not in true], 7 - len(true))
    random.shuffle(changes)
    return world | {
        "changes": filled("\n".join(changes)),
        "fault": filled(written["fault"]),
        "spared": filled(written.get("spared", "")),
        "cured": filled(written.get("cured", "")),
        "solution": [filled(command) for command in written["solution"]],
    }
