"""How a run stands when a use case returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from evalq.runner.analysis.leaderboard import Standing
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.status import RunStatus

if TYPE_CHECKING:
    from evalq.runner.pick.picker import Picker
    from evalq.runner.usecases.preview import Preview


@dataclass
class RunResult:
    stored: StoredRun
    status: RunStatus
    standings: Sequence[Standing] = ()
    errors: Sequence[str] = ()  # The commonest reasons why readings failed or have no grade.
    gate_failures: Sequence[str] = ()
    interrupted: bool = False
    detached: bool = False
    page_url: str | None = None
    picker: "Picker | None" = None
    preview: "Preview | None" = None  # Only if the run is new.

    @property
    def is_dry_run(self) -> bool:
        return self.status.run is None

    def as_json(self) -> dict[str, object]:
        document: dict[str, object] = msgspec.to_builtins(self.status)
        if self.picker:
            document["pick"] = self.picker.as_json()
        if self.preview:
            document["estimated_usd"] = self.preview.plan.estimated_usd
            if self.is_dry_run:
                document |= self.preview.details()
        if self.detached:
            document["page_url"] = self.page_url
        return document
