"""A table that, when the terminal is too narrow for it, wraps between words and not inside them."""

import re
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

# Where text may be broken, best first: at spaces and before a setting in a model's name, after a
# slash, after a dash or the like, and anywhere.
_SEAMS = [re.compile(each) for each in (r"(?<= )|(?=@)", r"(?<=/)", r"(?<=\w[-_=])", r"(?<=.)")]


class WrappingTable(Table):
    def add_row(self, *cells: RenderableType | None, **options: Any) -> None:
        own = (_Cell(it) if isinstance(it, Text) and not it.spans else it for it in cells)
        super().add_row(*own, **options)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = [[column.header, *column.cells] for column in self.columns]
        widths = [
            max(console.measure(it, options=options).maximum for it in each) for each in columns
        ]
        gap = 2 if self.padding[1] else 1
        excess = sum(widths) + gap * (len(widths) - 1) - options.max_width
        # Narrow the widest columns, and use each worse kind of break only if the better cannot do.
        for seams in range(1, len(_SEAMS) + 1) if excess > 0 else ():
            least = [
                max(
                    _least_width(it, seams) or console.measure(it, options=options).minimum
                    for it in each
                )
                for each in columns
            ]
            while excess > 0 and (
                wide := [n for n, it in enumerate(widths) if it > max(least[n], 1)]
            ):
                widths[max(wide, key=widths.__getitem__)] -= 1
                excess -= 1
            for column, width in zip(self.columns, widths, strict=True):
                column.width = width
        yield from super().__rich_console__(console, options)


class _Cell:
    def __init__(self, text: Text) -> None:
        self.text = text

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return console.measure(self.text, options=options)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = self.text.plain.split("\n")
        wrapped = (part for line in lines for part in _wrapped(line, options.max_width))
        yield Text("\n".join(wrapped), self.text.style)


def _least_width(cell: object, seams: int) -> int:
    """The width of the longest piece, if the first `seams` kinds of break are allowed."""
    pieces = cell.text.plain.split("\n") if isinstance(cell, _Cell) else []
    for seam in _SEAMS[:seams]:
        pieces = [part for piece in pieces for part in seam.split(piece)]
    return max((cell_len(piece.rstrip()) for piece in pieces), default=0)


def _wrapped(line: str, width: int) -> list[str]:
    pieces = [line]
    for seam in _SEAMS:
        pieces = [
            part
            for piece in pieces
            for part in (seam.split(piece) if cell_len(piece.rstrip()) > width else [piece])
        ]
    lines = [""]
    for piece in pieces:
        if lines[-1] and cell_len((lines[-1] + piece).rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return [each.rstrip() for each in lines]
