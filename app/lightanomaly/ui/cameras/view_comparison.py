"""The dialog that compares a camera's reference view with its current one, before that is accepted."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QWidget

from lightanomaly.live.api.commands import Command
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox
from lightanomaly.ui.widgets.frame_view import FrameView
from lightanomaly.ui.widgets.text import Label
from lightanomaly.ui.workers import run_in_background

_PREVIEW_INTERVAL_MS = 200
_HELP_TEXT = (
    "Accept only if the camera is meant to look here, and then check its zones. "
    "Otherwise turn it back or clear the lens, and the fault ends by itself."
)


class ViewComparisonDialog(QDialog):
    """Shows both views with the camera's zones, and sends `accept_command` if the operator accepts."""

    def __init__(
        self, context: AppContext, camera: CameraSnapshot, accept_command: Command, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._context, self._camera_id, self._accept_command = context, camera.id, accept_command
        self.setWindowTitle(f"View changed: {camera.name}")
        self.before_view = FrameView(
            f"The earlier view is stored on {camera.node}" if camera.node else "No earlier view is stored"
        )
        self.after_view = FrameView("No picture")
        columns = []
        for title, view in (("Before", self.before_view), ("Now", self.after_view)):
            view.set_zones(camera.watch.zones)
            columns.append(create_vbox(Label(title, "heading"), view))
        self.banner = Banner()
        buttons = create_hbox(
            None,
            create_button("Cancel", self.reject),
            create_button("Accept the new view", self._accept_view),
        )
        self.setLayout(
            create_vbox(
                create_hbox(*columns, spacing=12),
                Label(_HELP_TEXT, "muted", wrap=True),
                self.banner,
                buttons,
                margin=14,
            )
        )
        self.resize(900, 390)
        self.setFocus()
        engine = context.local_engine
        run_in_background(
            self,
            lambda: engine.get_reference_view(camera.id),
            self.before_view.set_image,
            self.before_view.set_placeholder,
        )
        timer = QTimer(self, interval=_PREVIEW_INTERVAL_MS)
        timer.timeout.connect(self._fetch_preview)
        timer.start()

    def _fetch_preview(self) -> None:
        preview = self._context.engine.get_preview(self._camera_id, self.after_view.get_display_size_px())
        self.after_view.set_image(preview.rgb if preview else None)

    def _accept_view(self) -> None:
        if self._context.send_command(self._accept_command, self.banner.show_error):
            self.accept()
