"""Makes the standard streams accept any text, whatever the code page, and even without a console."""

import io
import os
import sys


def configure_standard_streams() -> None:
    """Replace missing streams, use UTF-8 for redirected ones on Windows, and escape unencodable text."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # pythonw.exe, a windowed executable, and their child processes.
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8", errors="replace"))  # noqa: PTH123, SIM115
        elif isinstance(stream, io.TextIOWrapper):
            # A Windows console is always UTF-8, but a file or pipe defaults to the ANSI code page.
            is_ansi = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
            encoding = "utf-8" if is_ansi else stream.encoding
            can_encode = encoding.lower() == "utf-8" and stream.errors != "strict"
            stream.reconfigure(encoding=encoding, errors=stream.errors if can_encode else "backslashreplace")
