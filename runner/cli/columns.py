"""Tables that fit the terminal: titles are shortened, and then the table is split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from evalq.runner.cli.output import out, plain, table

_LONGEST_TITLE_WORD, _SHORTEST_TITLE_WORD = 14, 5


@dataclass(frozen=True)
class Column:
    title: str  # Each word of the title is printed on its own line.
    cells: Sequence[str]
    left: bool = False
    style: str = ""

    @property
    def width(self) -> int:
        return max(map(cell_len, [*self.title.split(), *self.cells]), default=0)

    def shortened(self, most: int) -> "Column":
        most = max(most, *map(cell_len, self.cells))
        return replace(self, title=" ".join(_cut(word, most) for word in self.title.split()))


def _cut(word: str, most: int) -> str:
    """Shortens a word to `most` characters, keeping a footnote mark at its end."""
    mark = "" if word[-1].isalnum() else word[-1]
    return word if len(word) <= most else f"{word[: most - 1 - len(mark)]}…{mark}"


def fits(columns: Sequence[Column], gap: int = 1) -> bool:
    return sum(column.width + gap for column in columns) - gap <= out.width


def squeezed(columns: Sequence[Column]) -> Sequence[Column] | None:
    """Shortens the titles just enough for the table to fit. None if it cannot fit."""
    sizes = range(_LONGEST_TITLE_WORD, _SHORTEST_TITLE_WORD - 1, -1)
    shorter = ([column.shortened(most) for column in columns] for most in sizes)
    return columns if fits(columns) else next(filter(fits, shorter), None)


def print_columns(columns: Sequence[Column], *, spaced: bool = True) -> None:
    """With `spaced`, an empty line comes first."""
    grid = table(*(("" if each.left else ">") + "\n".join(each.title.split()) for each in columns))
    if not fits(columns, gap=2):
        grid.padding = (0, 0, 0, 0)
    for row in zip(*(column.cells for column in columns), strict=True):
        grid.add_row(*(plain(cell, each.style) for cell, each in zip(row, columns, strict=True)))
    if spaced:
        out.print()
    out.print(grid)


def print_split(key: Column, columns: Sequence[Column]) -> None:
    """Splits a wide table into several that fit, each starting with the column `key`."""
    whole = squeezed([key, *columns])
    for part in [whole] if whole else _parts(key, columns):
        print_columns(part)


def print_numbered(key: Column, names: Sequence[str], cells: Sequence[Sequence[str]]) -> None:
    """For names too long to be titles: numbers the columns, and lists the names below."""
    print_split(key, [Column(str(number), each) for number, each in enumerate(cells, 1)])
    if any(name != str(number) for number, name in enumerate(names, 1)):
        out.print(plain("  ".join(f"{n}:{name}" for n, name in enumerate(names, 1)), "dim"))


def _parts(key: Column, columns: Sequence[Column]) -> Iterator[list[Column]]:
    part = [key]
    for column in columns:
        if len(part) > 1 and not fits([*part, column]):
            yield part
            part = [key]
        part.append(column)
    yield part
