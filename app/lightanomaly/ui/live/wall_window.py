"""A separate window with the camera grid, for another monitor."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QGuiApplication, QScreen
from PySide6.QtWidgets import QWidget

from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.live.camera_grid import CameraGrid
from lightanomaly.ui.widgets.controls import create_vbox


class WallWindow(QWidget):
    """Shows all tiles at fixed positions. It never takes the focus, so keys stay with the main window."""

    def __init__(self, context: AppContext, main_window: QWidget) -> None:
        super().__init__(None, Qt.WindowType.Window | Qt.WindowType.WindowDoesNotAcceptFocus)
        self._context, self._main_window = context, main_window
        self.setWindowTitle("LightAnomaly wall")
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        self.grid = CameraGrid(context)
        self.grid.camera_selected.connect(context.camera_requested)
        self.setLayout(create_vbox(self.grid, margin=6))
        context.state_changed.connect(self._update_tiles)
        # The system would move a full-screen wall from an unplugged monitor to cover the main window.
        QGuiApplication.instance().screenRemoved.connect(self._on_screen_removed)  # type: ignore[union-attr]

    def restore_wall(self) -> None:
        """Open the wall if it was open in the last session and another monitor is connected."""
        if self._context.settings.current.window.second_wall and self._find_other_screen():
            self._show_wall()

    def toggle_wall(self) -> None:
        """Open or close the wall, and remember the choice."""
        if self.isVisible():
            self.close()
        else:
            self._show_wall()
            self._save_state(is_open=True)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._save_state(is_open=False)

    def _find_other_screen(self) -> QScreen | None:
        return next(
            (item for item in QGuiApplication.screens() if item is not self._main_window.screen()), None
        )

    def _show_wall(self) -> None:
        """Fill another monitor. With only one, open as a normal window."""
        if screen := self._find_other_screen():
            self.setScreen(screen)
            self.setGeometry(screen.geometry())
            self.showFullScreen()
        else:
            self.resize(self._main_window.size() * 0.7)
            self.showNormal()
        self._update_tiles()

    def _on_screen_removed(self) -> None:
        if self.isFullScreen():
            self.hide()

    def _save_state(self, is_open: bool) -> None:
        self._context.update_window_settings(
            lambda window: window.model_copy(update={"second_wall": is_open})
        )

    def _update_tiles(self) -> None:
        if self.isVisible():
            self.grid.update_tiles()
