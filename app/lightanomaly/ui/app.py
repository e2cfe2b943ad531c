"""Composition root of the GUI: creates the engine and the main window, and shuts them down."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from lightanomaly.live.engine import Engine
from lightanomaly.live.instance_lock import EngineBusyError
from lightanomaly.review.upkeep import attach_review_upkeep
from lightanomaly.settings.recovering_store import RecoveringSettingsStore
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.main_window import MainWindow
from lightanomaly.ui.theme import apply_theme
from lightanomaly.ui.widgets.dialogs import show_message_box
from lightanomaly.ui.workers import describe_error, spawn_engine_thread, stop_workers
from lightanomaly.utils.console_signals import list_console_signals
from lightanomaly.utils.errors import UsageError, UserError

if TYPE_CHECKING:
    from lightanomaly.backup.restore import StagedRestore

_SHUTDOWN_TIMEOUT_S = 1.5
"""How long each background worker may delay the exit."""
_GC_FREEZE_DELAY_MS = 3000
"""Time by which startup, including the deferred imports, is expected to be complete."""
_STOP_SIGNALS = (*list_console_signals(), signal.SIGTERM)


class ApplicationWindow(MainWindow):
    """The main window together with the engine it owns. The rest of the UI sees only engine interfaces."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(AppContext(engine))
        self.owned_engine = engine


def open_window(model: str | None = None, kinds: Sequence[str] = ()) -> ApplicationWindow:
    """Start an engine and return a window on it. Release both with `shut_down_window`.

    If another instance holds the state directory, the engine plays files only.

    Raises:
        UserError: The settings are invalid or the engine cannot start.
    """
    settings, busy_message = RecoveringSettingsStore(), ""
    engine = Engine(settings, model=model, kinds=kinds)
    attach_review_upkeep(engine)
    try:
        engine.start(spawn_engine_thread)
    except EngineBusyError as error:
        busy_message = f"{error}. This window plays files only, and raises no live alarm."
        engine = Engine(settings, model=model, kinds=kinds, is_files_only=True)
        engine.start(spawn_engine_thread)
    window = ApplicationWindow(engine)
    window.limitations_banner.show_message(busy_message, "warning")
    try:
        window.context.join_fleet()
    except UserError as error:
        window.limitations_banner.show_error(f"Other machines are not shown: {error}")
    return window


def shut_down_window(window: ApplicationWindow, timeout_s: float = 30.0) -> bool:
    """Close the window, stop its engine and wait for background workers.

    Returns:
        False if a worker is still blocked, such as the connection test of an unresponsive camera.
    """
    window.force_close()
    window.context.leave_fleet()
    stop_workers(0)
    window.owned_engine.stop()
    return stop_workers(timeout_s)


def run(
    sources: Sequence[tuple[str, str | None]],
    model: str | None,
    kinds: Sequence[str],
    message: tuple[str, str] | None = None,
) -> int:
    """Run the GUI until the window closes.

    Args:
        sources: (path or URL, optional display name) pairs to open at start.
        message: Text and level to show in the window's banner.

    Returns:
        The exit status: 1 if the engine or any source could not be opened.
    """
    app = cast(QApplication, QApplication.instance())
    app.setQuitOnLastWindowClosed(False)
    apply_theme(app)
    received_signals = []
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: received_signals.append(True))
    try:
        window = open_window(model, kinds)
    except UsageError:
        raise
    except UserError as error:
        _show_error(app, "LightAnomaly cannot start", str(error), "No camera is being watched.\n\n")
        return 1
    sys.excepthook = lambda _type, error, _traceback: window.context.show_error(
        describe_error(cast(Exception, error))
    )
    if window.limitations_banner.get_text():
        print(f"lightanomaly: {window.limitations_banner.get_text()}", file=sys.stderr)
    error_messages = window.source_opener.open_sources_blocking(sources)
    if message:
        window.context.show_message(*message)
    for error_message in error_messages:
        print(f"lightanomaly: {error_message}", file=sys.stderr)
    if not sources or len(error_messages) < len(sources):
        window.context.state_changed.connect(lambda: window.force_close() if received_signals else None)
        window.closed.connect(lambda: app.exit())
        window.show()
        # Objects loaded at startup are long-lived, so exclude them from garbage collection passes.
        QTimer.singleShot(_GC_FREEZE_DELAY_MS, gc.freeze)
        app.exec()
    sys.excepthook = sys.__excepthook__
    have_workers_stopped = shut_down_window(window, _SHUTDOWN_TIMEOUT_S)
    if unsaved_message := window.owned_engine.unsaved_message:
        _show_error(app, "Incidents were not saved", unsaved_message)
    exit_status = int(bool(error_messages or unsaved_message))
    if window.staged_restore:
        window.deleteLater()
        return run((), model, kinds, _apply_restore(window.staged_restore))
    if not have_workers_stopped:
        # All data is saved. Qt would abort on destroying the QThread that is still running.
        os._exit(exit_status)
    return exit_status


def _apply_restore(staged_restore: "StagedRestore") -> tuple[str, str]:
    """Replace the state, and return the text and level of the message that reports the result."""
    try:
        return " ".join(["The backup was restored.", *staged_restore.apply(should_replace=True)]), "info"
    except UserError as error:
        return f"Nothing was restored. {error}", "error"


def _show_error(app: QApplication, title: str, error_message: str, heading: str = "") -> None:
    """Print the error, and show it in a message box if there is no terminal, as when started at login."""
    print(f"lightanomaly: {error_message}", file=sys.stderr)
    if app.platformName() != "offscreen" and not (sys.stderr and sys.stderr.isatty()):
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_DFL)
        box = show_message_box(None, title, heading + error_message)
        box.finished.connect(app.exit)
        app.exec()
