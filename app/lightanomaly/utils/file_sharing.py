"""Renames files on Windows, which refuses while another handle is open on the source or the target."""

import time
from pathlib import Path

_SHARING_ERROR_CODES = (5, 32, 33)
"""ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION."""
_RETRY_DELAYS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
"""Outlasts a reader of a small file, a virus scanner and a player that is closing."""


def rename_with_retry(source: Path, target: Path) -> Path:
    """Return `source.replace(target)`, retrying a Windows sharing violation briefly. Raises OSError."""
    for delay_s in _RETRY_DELAYS_S:
        try:
            return source.replace(target)
        except OSError as error:
            if getattr(error, "winerror", None) not in _SHARING_ERROR_CODES:
                raise
        time.sleep(delay_s)
    return source.replace(target)
