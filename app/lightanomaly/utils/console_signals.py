"""The signals with which a terminal stops all of its processes."""

import signal


def list_console_signals() -> list[int]:
    """Return SIGINT and, on Windows, SIGBREAK, which Ctrl+Break and service wrappers send."""
    return [getattr(signal, name) for name in ("SIGINT", "SIGBREAK") if hasattr(signal, name)]
