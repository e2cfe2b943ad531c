"""Expands wildcards in arguments on Windows, whose shells leave that to the program."""

import glob
import os
import re
import sys
from collections.abc import Iterable


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Return `arguments` with `~`, `*` and `?` expanded on Windows. A pattern with no match is kept."""
    if sys.platform != "win32":
        return list(arguments)
    return [match for argument in arguments for match in _expand_argument(argument)]


def _expand_argument(argument: str) -> list[str]:
    if argument.startswith("-") or "://" in argument:
        return [argument]
    path = os.path.expanduser(argument) if re.match(r"~($|[\\/])", argument) else argument  # noqa: PTH111
    if not re.search(r"[*?]", path.removeprefix("\\\\?\\")):
        return [path]
    # Brackets are literal: recorders put them in file names, and `*` and `?` cannot occur in one.
    return sorted(glob.glob(path.replace("[", "[[]"), recursive=True)) or [path]  # noqa: PTH207
