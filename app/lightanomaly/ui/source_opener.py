"""Opens files and stream URLs, and maintains the list of recent sources."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QInputDialog, QMenu, QWidget

from lightanomaly.live.api.commands import RemoveCamera
from lightanomaly.settings.paths import DEMO_NAME, get_demo_path
from lightanomaly.settings.schema import STREAM_SCHEMES
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.controls import add_action
from lightanomaly.ui.widgets.dialogs import choose_files, open_dialog
from lightanomaly.ui.widgets.text import escape_mnemonics
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.video.urls import get_source_kind, redact_url

MAX_OPEN_SOURCE_COUNT = 32


class SourceOpener(QObject):
    """Opens sources in the local engine without saving them as cameras."""

    def __init__(self, context: AppContext, window: QWidget) -> None:
        super().__init__(window)
        self._context, self._window = context, window

    def open_sources(self, sources: Iterable[str | Path]) -> None:
        """Open `sources` in the background. A single source is shown in the detail view."""
        sources = [str(source.absolute()) if isinstance(source, Path) else source for source in sources]
        if len(sources) > MAX_OPEN_SOURCE_COUNT:
            self._context.show_error(
                f"At most {MAX_OPEN_SOURCE_COUNT} files play at once: scan more on the Review page"
            )
            return
        for source in sources:
            self._open_source(source, None, should_show=len(sources) == 1)

    def open_sources_blocking(self, sources: Sequence[tuple[str, str | None]]) -> list[str]:
        """Open (source, name) pairs from the command line. Return an error message for each failure."""
        error_messages = []
        for source, name in sources:
            try:
                camera_id = self._open_in_engine(source, name)
            except UserError as error:
                error_messages.append(str(error))
            else:
                self._on_source_opened(source, name, camera_id if len(sources) == 1 else "")
        self._context.show_error("\n".join(error_messages[:3]))
        return error_messages

    def open_demo(self) -> None:
        """Play the bundled demo clip."""
        self._open_source(str(get_demo_path()), DEMO_NAME, should_show=True)

    def choose_files(self) -> None:
        """Show a file dialog, and open the selected videos."""
        from lightanomaly.video.file.discovery import VIDEO_SUFFIXES

        patterns = " ".join(f"*{suffix}" for suffix in sorted(VIDEO_SUFFIXES))
        choose_files(
            self._window, "Open video files", f"Videos ({patterns});;All files (*)", self.open_sources
        )

    def prompt_for_url(self) -> None:
        """Ask for a stream URL, and open it."""
        dialog = QInputDialog(self._window)
        dialog.setWindowTitle("Open a stream")
        dialog.setLabelText("RTSP or HTTP address. It is watched until you close it, and not saved.")
        dialog.textValueSelected.connect(lambda text: self.open_sources(filter(None, [text.strip()])))
        open_dialog(dialog)

    def populate_recent_menu(self, menu: QMenu) -> None:
        """Replace the contents of `menu` with the recent sources."""
        menu.clear()
        recent_sources = self._context.settings.current.window.recent
        for source in recent_sources:
            add_action(menu, escape_mnemonics(source), partial(self.open_sources, [source]))
        menu.addSeparator()
        clear_action = menu.addAction("Clear the list", self._clear_recent_sources)
        clear_action.setEnabled(bool(recent_sources))

    def _add_recent_source(self, source: str) -> None:
        """Record `source`, unless a password or invalid Unicode in it would prevent reopening."""
        if get_source_kind(source) == "file":
            source = str(Path(source).resolve())
        if redact_url(source) == source and source.encode(errors="replace").decode() == source:
            self._context.update_window_settings(lambda window: window.add_recent_source(source))

    def _clear_recent_sources(self) -> None:
        self._context.update_window_settings(lambda window: window.model_copy(update={"recent": ()}))

    def _open_source(self, source: str, name: str | None, should_show: bool) -> None:
        self._context.show_message("")
        # As in a media player, a new source replaces files that have ended with no pending alarm.
        for camera in self._context.state.cameras:
            if camera.state == "ended" and not self._context.get_camera_alarms(camera.id):
                self._context.send_command(RemoveCamera(camera_id=camera.id))
        run_in_background(
            self,
            lambda: self._open_in_engine(source, name),
            lambda camera_id: self._on_source_opened(source, name, camera_id if should_show else ""),
            self._context.show_error,
        )

    def _open_in_engine(self, source: str, name: str | None) -> str:
        """Open `source` and return its camera id.

        A missing webcam or unsupported scheme is rejected here, because the engine would retry it
        indefinitely.
        """
        try:
            if get_source_kind(source) == "webcam":
                from lightanomaly.video.stream.webcam import find_webcam

                find_webcam(source)
            elif (
                get_source_kind(source) == "stream"
                and source.strip().partition(":")[0].lower() not in STREAM_SCHEMES
            ):
                raise UserError("a camera's address starts with rtsp://, rtsps://, http:// or https://")
        except UserError as error:
            raise UserError(f"{redact_url(source)}: {error}") from None
        return self._context.local_engine.open_source(source, name)

    def _on_source_opened(self, source: str, name: str | None, detail_camera_id: str) -> None:
        self._context.refresh_state()
        self._context.camera_requested.emit(detail_camera_id)
        if name is None:
            self._add_recent_source(source)
