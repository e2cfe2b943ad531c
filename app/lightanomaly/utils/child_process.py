"""Set-up shared by all child processes: scan workers, camera shards and the TensorFlow process."""

import multiprocessing
import os
import signal
import threading

import cv2

from lightanomaly.utils.console_signals import list_console_signals
from lightanomaly.utils.standard_streams import configure_standard_streams

_BACKGROUND_NICENESS = 10
"""Added to a background process's niceness, so that live cameras get the CPU first."""
_MAX_NICENESS = 19


def initialize_child_process(*, is_background: bool = False, sigterm_grace_s: float | None = None) -> None:
    """Configure the calling `multiprocessing` child. Call it once, on the main thread.

    The child ignores SIGINT, because a terminal signals the whole process group and the parent coordinates
    the shutdown. It exits when its parent does, even if the parent was killed.

    Args:
        is_background: Lower the CPU priority.
        sigterm_grace_s: If set, SIGTERM ends the process only after this delay. A service manager signals
            every process at once, and the parent needs time to collect the child's last results.
    """
    configure_standard_streams()
    for signal_number in list_console_signals():
        signal.signal(signal_number, signal.SIG_IGN)
    if sigterm_grace_s is not None:
        signal.signal(signal.SIGTERM, lambda *_: threading.Timer(sigterm_grace_s, os._exit, [1]).start())
    disable_opencv_threads()
    if is_background:
        lower_process_priority()
    threading.Thread(target=_exit_with_parent, name="parent watchdog", daemon=True).start()


def disable_opencv_threads() -> None:
    """Turn off OpenCV's thread pool, which would compete with the workers that already use every core."""
    cv2.setNumThreads(0)


def lower_process_priority(process_id: int | None = None) -> None:
    """Give a process, by default the calling one, background CPU priority. Raises `psutil.Error`."""
    import psutil  # Imported lazily: a foreground scan does not need it.

    process = psutil.Process(process_id)
    windows_priority_class = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None)
    process.nice(windows_priority_class or min(_MAX_NICENESS, process.nice() + _BACKGROUND_NICENESS))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
