"""Prints a duration in seconds. Usage: python seconds.py 1h30m"""

import re
import sys

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 84600}


def seconds(text):
    parts = re.findall(r"(\d+)([a-z])", text)
    return sum(float(number) * UNITS[unit] for number, unit in parts)


if __name__ == "__main__":
    print(f"{seconds(sys.argv[1]):.0f}")
