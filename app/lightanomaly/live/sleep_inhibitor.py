"""Prevents system sleep, and in the window also screen blanking, while cameras are monitored."""

import contextlib
import ctypes
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_RENEW_INTERVAL_S = 30.0
"""Interval between retries of a failed inhibitor, and between resets of the X11 idle timer."""
_POWER_STATES_PATH = Path("/sys/power/state")
_SLEEP_TARGET_PATH = Path("/etc/systemd/system/sleep.target")
_SLEEP_MESSAGE = "This computer may sleep, and would then raise no alarms: " + (
    "run “sudo systemctl mask sleep.target”"
    if sys.platform == "linux"
    else "switch sleep off in its settings"
)
_SCREEN_MESSAGE = "The screen may go blank and hide alarms: switch blanking off in the system's settings"


@dataclass
class _InhibitorRequest:
    includes_screen: bool
    release_event: threading.Event = field(default_factory=threading.Event)
    error_message: str = ""


class SleepInhibitor:
    """Holds the system's inhibitors on a dedicated thread, because acquiring one can block."""

    def __init__(self) -> None:
        self._request: _InhibitorRequest | None = None

    @property
    def error_message(self) -> str:
        """What could not be inhibited while enabled, or an empty string."""
        return request.error_message if (request := self._request) else ""

    def set_enabled(self, is_enabled: bool, includes_screen: bool = False) -> None:
        """Acquire or release the inhibitors without blocking. Idempotent."""
        if self._request and not (is_enabled and self._request.includes_screen == includes_screen):
            self._request.release_event.set()
            self._request = None
        if is_enabled and not self._request:
            self._request = _InhibitorRequest(includes_screen)
            threading.Thread(
                target=_hold_inhibitors, args=(self._request,), name="awake", daemon=True
            ).start()


def _hold_inhibitors(request: _InhibitorRequest) -> None:
    from wakepy import keep

    while not request.release_event.is_set():
        with contextlib.ExitStack() as stack:
            is_sleep_inhibited = stack.enter_context(_inhibit_sleep())
            is_screen_held = (
                not request.includes_screen or stack.enter_context(keep.presenting(on_fail="pass")).active
            )
            while True:
                is_screen_on = is_screen_held or _reset_screen_idle_timer()
                request.error_message = (
                    _SLEEP_MESSAGE if not is_sleep_inhibited else "" if is_screen_on else _SCREEN_MESSAGE
                )
                if request.release_event.wait(_RENEW_INTERVAL_S) or request.error_message:
                    break


@contextlib.contextmanager
def _inhibit_sleep() -> Iterator[bool]:
    """Inhibit sleep within the context, and yield whether the system will stay awake."""
    from wakepy import keep

    with contextlib.ExitStack() as stack:
        yield bool(
            stack.enter_context(keep.running(on_fail="pass")).active
            or (
                sys.platform == "linux"
                and (not _can_linux_sleep() or stack.enter_context(_hold_logind_lock()))
            )
        )


def _can_linux_sleep() -> bool:
    """Return whether the kernel offers a sleep state that systemd may enter."""
    try:
        return bool(_POWER_STATES_PATH.read_text().strip()) and _SLEEP_TARGET_PATH.resolve() != Path(
            os.devnull
        )
    except OSError:
        return False


@contextlib.contextmanager
def _hold_logind_lock() -> Iterator[bool]:
    """Take logind's sleep lock, which needs no session bus, and yield whether it was granted."""
    # The child starts only once the lock is held, and exits with this process, which closes its input.
    options = ["--what=sleep", "--who=LightAnomaly", "--why=Cameras are armed"]
    try:
        process = subprocess.Popen(
            ["systemd-inhibit", *options, "sh", "-c", "echo locked; read line"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Without a terminal, polkit cannot prompt for a password.
        )
    except OSError:
        yield False
        return
    with process:
        yield bool(process.stdout and process.stdout.readline() == b"locked\n")


def _reset_screen_idle_timer() -> bool:
    """Postpone blanking on an X11 display with no screen saver service, and return whether it stays on."""
    if sys.platform != "linux" or os.environ.get("WAYLAND_DISPLAY"):
        return False
    if not os.environ.get("DISPLAY"):
        return True  # There is no screen.
    try:
        xlib = ctypes.CDLL("libX11.so.6")
    except OSError:
        return False
    xlib.XOpenDisplay.restype = ctypes.c_void_p
    if display := ctypes.c_void_p(xlib.XOpenDisplay(None)):
        xlib.XResetScreenSaver(display)
        xlib.XCloseDisplay(display)
    return bool(display)


def can_inhibit_sleep() -> bool:
    """Return whether this system can be kept awake."""
    with _inhibit_sleep() as is_sleep_inhibited:
        return is_sleep_inhibited
