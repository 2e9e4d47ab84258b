"""Finds the passages that share the most words with a question."""

import re

PASSAGES = [
    "Orders ship from the warehouse within 2 working days.",
    "You can return an unused item within 30 days of delivery.",
    "Refunds go back to the original card within 5 working days.",
    "Delivery is free for orders over 50 euros.",
    "Every bicycle frame has a warranty of 10 years.",
]


def search(question: str, count: int = 2) -> list[str]:
    asked = _words(question)
    return sorted(PASSAGES, key=lambda passage: -len(asked & _words(passage)))[:count]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]{4,}", text.lower())}
