"""Numbers as people write them in a cell."""

import math
import re

from evalq.runner.suites.tables import DecimalMark

_DECORATION = re.compile(r"[\s'’$€£¥%]")
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_COMMA_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_POINT_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})")


def read_number(value: object, mark: DecimalMark) -> int | float:
    """Raises ValueError, with the reason, unless the whole value is one number."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("it is not a number")
    text = _DECORATION.sub("", str(value)).replace("−", "-")
    group = _ONE_GROUP.fullmatch(text) if isinstance(value, str) else None
    if group and (group[1], mark) in ((",", "either"), (".", ",")):
        whole, decimal = text.replace(group[1], ""), text.replace(",", ".")
        raise ValueError(f"it may mean {whole} or {float(decimal):g}; write it as one of those")
    if _POINT_GROUPS.fullmatch(text):
        text = text.replace(".", "")
    elif _COMMA_GROUPS.fullmatch(text) and not (group and mark == ","):
        text = text.replace(",", "")
    above, slash, below = text.replace(",", ".").partition("/")
    try:
        number = float(above) / (float(below) if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError("it is not a number") from None
    if not math.isfinite(number):
        raise ValueError("it is not a finite number")
    return int(text) if text.lstrip("+-").isdecimal() and abs(number) < 2**62 else number
