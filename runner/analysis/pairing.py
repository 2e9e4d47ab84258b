"""Matches the models of two runs: by name, or as the user pairs them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from evalq.providers.errors import InputError


class PairingError(InputError):
    """Its `problem` names no option, because Python and the browser pair models their own ways."""

    @property
    def problem(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.problem} Say which models to compare with --pair OLD=NEW."


def match_models(
    old: Sequence[str], new: Sequence[str], renamed: Mapping[str, str]
) -> tuple[list[int], list[int]]:
    """Returns the rows, in each run, of the models that are compared."""
    for names, labels, which in ((renamed, old, "first"), (renamed.values(), new, "second")):
        for name in names:
            if name not in labels:
                nearest = get_close_matches(name, labels, n=3) or labels[:3]
                raise PairingError(
                    f"The {which} run has no model {name}. It has {', '.join(nearest)}."
                )
    if twice := [name for name, times in Counter(renamed.values()).items() if times > 1]:
        raise PairingError(f"{twice[0]} is paired with more than one model of the first run.")
    was = {label: label for label in old} | {now: then for then, now in renamed.items()}
    if len(old) == len(new) == 1:
        was[new[0]] = old[0]
    if not (rows := [row for row, label in enumerate(new) if label in was]):
        raise PairingError("The runs share no model.")
    return [old.index(was[new[row]]) for row in rows], rows
