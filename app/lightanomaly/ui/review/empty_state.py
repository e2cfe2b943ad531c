"""Placeholder of the Review page while no recording is open."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from lightanomaly.ui.theme import render_icon
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox
from lightanomaly.ui.widgets.text import Label

_TITLE = "Drop a recorder's files or folders here"
_DESCRIPTION = (
    "They are searched in the background while the cameras go on, and are never changed.\n"
    "MP4, MKV, AVI, MOV, TS, ASF, FLV, DAV, and raw H.264 or H.265."
)


class EmptyStateWidget(QFrame):
    """Drop target hint, with buttons that add a directory or files."""

    def __init__(self, on_add_directory: Callable[[], None], on_add_files: Callable[[], None]) -> None:
        super().__init__()
        self.setProperty("role", "card")
        icon_label, self._title_label, description_label = (
            Label(),
            Label(_TITLE, "title"),
            Label(_DESCRIPTION, "muted"),
        )
        icon_label.setPixmap(render_icon("review", "accent", 48, self.devicePixelRatioF()))
        for label in (icon_label, self._title_label, description_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        directory_button, files_button = (
            create_button("Add a folder…", on_add_directory, "folder", "primary"),
            create_button("Add files…", on_add_files, "film"),
        )
        self.setLayout(
            create_vbox(
                None,
                icon_label,
                self._title_label,
                description_label,
                8,
                create_hbox(None, directory_button, files_button, None),
                None,
                spacing=12,
            )
        )

    def set_loading(self, is_loading: bool) -> None:
        """Switch the title between the drop hint and a loading message."""
        self._title_label.setText("Opening the files…" if is_loading else _TITLE)
