"""Limits heap growth in long-running processes. No-op unless the C library is glibc."""

import ctypes
import platform
import sys
import time

_TRIM_INTERVAL_S = 30.0
_M_ARENA_MAX = -8
"""The `mallopt` parameter number from glibc's malloc.h."""
_glibc = ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None


def limit_malloc_arenas() -> None:
    """Use one malloc arena, since per-thread arenas keep their peak size. Call before threads start."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


class MemoryTrimmer:
    """Returns freed heap memory to the OS; glibc otherwise retains it after each load spike or reconnect."""

    def __init__(self) -> None:
        self._next_trim_time = 0.0

    def trim_if_due(self) -> None:
        """Call `malloc_trim` at most once per `_TRIM_INTERVAL_S`."""
        if _glibc and time.monotonic() >= self._next_trim_time:
            self._next_trim_time = time.monotonic() + _TRIM_INTERVAL_S
            _glibc.malloc_trim(0)
