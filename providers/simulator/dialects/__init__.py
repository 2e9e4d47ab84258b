"""The server's side of each protocol. Written from the vendors' SDKs, apart from our adapters."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from evalq.providers.simulator.exchange import Json, Level, Question, SimulatedAnswer
from evalq.providers.simulator.meters import Meter
from evalq.providers.simulator.roster import Refusal


class Dialect(Protocol):
    def read(self, body: Json, headers: Mapping[str, str]) -> Question: ...

    def write(self, said: SimulatedAnswer) -> Json: ...

    def refuse(
        self, refusal: Refusal, wait_s: float | None, meter: Meter | None
    ) -> tuple[int, Json]: ...

    def limit_headers(self, levels: Sequence[Level], wait_s: float | None) -> dict[str, str]: ...
