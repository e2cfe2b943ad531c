"""The implicit rules of the Unicode Bidirectional Algorithm (UAX #9), for text without control characters."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")
_SYMBOLS = {"L": "L", "R": "R", "AL": "A", "EN": "e", "AN": "a", "ES": "s", "ET": "t", "CS": "c"}
_SYMBOLS |= {"NSM": "m", "BN": "m"}
"""One letter for each bidirectional class, so that each rule is a regular expression. Others are `n`."""


def resolve_levels(text: str) -> tuple[int, list[int]]:
    """Return the paragraph's embedding level and that of each character. Odd levels run right to left."""
    classes = "".join(_SYMBOLS.get(unicodedata.bidirectional(character), "n") for character in text)
    base_level = int(bool(re.match("[^LRA]*[RA]", classes)))
    edge = "LR"[base_level]
    classes = re.sub("([^m])m+", lambda match: match[1] * len(match[0]), edge + classes + edge)  # W1
    classes = re.sub("A[^LRA]*", lambda match: match[0].replace("e", "a"), classes).replace(
        "A", "R"
    )  # W2, W3
    classes = re.sub("(?<=a)c(?=a)", "a", re.sub("(?<=e)[sc](?=e)", "e", classes))  # W4
    classes = re.sub("[stc]", "n", re.sub("t*et*", lambda match: "e" * len(match[0]), classes))  # W5, W6
    classes = re.sub("L[^LR]*", lambda match: match[0].replace("e", "L"), classes)  # W7
    classes = re.sub("(?<=L)n+(?=L)", lambda match: "L" * len(match[0]), classes)  # N1
    classes = re.sub("(?<=[Rea])n+(?=[Rea])", lambda match: "R" * len(match[0]), classes)
    levels = {"L": 2 * base_level, "R": 1, "e": 2, "a": 2, "n": base_level}  # N2, I1, I2
    return base_level, [levels[symbol] for symbol in classes[1:-1]]


def reorder_runs(runs: Sequence[tuple[int, T]]) -> list[T]:
    """Return the values of one line's (level, value) runs from left to right (rule L2)."""
    return [value for _, value in _reverse_from_level(_reverse_from_level(runs, 2), 1)]


def _reverse_from_level(runs: Sequence[tuple[int, T]], level: int) -> list[tuple[int, T]]:
    groups = groupby(runs, lambda run: run[0] >= level)
    return [run for is_reversed, group in groups for run in list(group)[:: -1 if is_reversed else 1]]
