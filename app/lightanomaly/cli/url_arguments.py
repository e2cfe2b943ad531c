"""Masks the secrets in command-line arguments, so that no command or usage error can print or store them.

A command that connects to an address gets the original back from `restore_url_arguments`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from lightanomaly.video.urls import redact_url

_originals_by_redacted_value: defaultdict[str, list[str]] = defaultdict(list)


def redact_url_arguments(arguments: Iterable[str]) -> list[str]:
    """Return `arguments` with each URL or mistyped URL redacted, including the value of `--option=URL`."""
    redacted_arguments = []
    for argument in arguments:
        option = match[0] if (match := re.match(r"--[\w-]+=", argument)) else ""
        value = argument.removeprefix(option)
        redacted_value = redact_url(value)
        _originals_by_redacted_value[redacted_value].append(value)
        redacted_arguments.append(option + redacted_value)
    return redacted_arguments


def restore_url_arguments(values: Iterable[str]) -> list[str]:
    """Return the originals of redacted `values`. Equal values are restored in command-line order, once."""
    return [
        originals.pop(0) if (originals := _originals_by_redacted_value.get(value)) else value
        for value in values
    ]
