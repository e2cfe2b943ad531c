"""Creates the QApplication and detects whether a display is available."""

import os
import sys

from PySide6.QtWidgets import QApplication


def create_application() -> bool:
    """Create the QApplication, and return whether a display is available.

    Qt aborts if it can load no platform plugin, so on Linux `offscreen` is appended as a fallback.
    """
    arguments = ["lightanomaly"]
    if has_fallback := sys.platform == "linux" and not os.environ.get("QT_QPA_PLATFORM"):
        # X11 first: Wayland does not support always-on-top windows, which the alarm popup needs.
        platforms = [
            name for name, key in (("xcb", "DISPLAY"), ("wayland", "WAYLAND_DISPLAY")) if os.environ.get(key)
        ]
        arguments += ["-platform", ";".join([*platforms, "offscreen"])]
    app = QApplication(arguments)
    app.setApplicationName("LightAnomaly")
    app.setDesktopFileName("lightanomaly")
    return not (has_fallback and app.platformName() == "offscreen")
