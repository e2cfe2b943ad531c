"""The table of all cameras."""

from collections import defaultdict
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QTreeWidget, QTreeWidgetItem, QWidget

from lightanomaly.live.api.commands import RemoveCamera, SaveCameras
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.bulk_edit_dialog import BulkEditDialog
from lightanomaly.ui.cameras.recorder_dialog import AddRecorderDialog
from lightanomaly.ui.cameras.settings_dialog import CameraSettingsDialog
from lightanomaly.ui.formatting import capitalize_first, format_camera_name, get_camera_status
from lightanomaly.ui.theme import get_color
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_table, create_vbox
from lightanomaly.ui.widgets.dialogs import ask_confirmation, choose_files, choose_save_path, open_dialog
from lightanomaly.ui.widgets.text import escape_tooltip, format_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.url import Url
from lightanomaly.video.stream.properties import list_camera_advice
from lightanomaly.video.urls import get_stream_key

_COLUMN_WIDTHS_PX = {
    "Name": 140,
    "State": 100,
    "Size": 85,
    "Frame rate": 90,
    "Keyframes": 90,
    "Codec": 65,
    "Model": 100,
    "Address": 300,
    "Note": 200,
}
_STATE_COLUMN, _NOTE_COLUMN = 1, len(_COLUMN_WIDTHS_PX) - 1
_REFRESH_INTERVAL_MS = 1000


class CameraTableDialog(QDialog):
    """Shows what each camera delivers. Edits, removes, imports and exports this machine's saved cameras."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Cameras")
        self._context = context
        self._items: dict[str, QTreeWidgetItem] = {}
        self.banner = Banner()
        self.table = create_table(*_COLUMN_WIDTHS_PX)
        self.table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.table.setTextElideMode(Qt.TextElideMode.ElideRight)
        for column, width_px in enumerate(_COLUMN_WIDTHS_PX.values()):
            self.table.setColumnWidth(column, width_px)
        self.table.itemSelectionChanged.connect(self._update_buttons)
        self.table.itemActivated.connect(self._open_settings)
        self._settings_button = create_button("Settings…", self._open_settings)
        self._edit_button = create_button("Edit selected…", self._open_bulk_edit)
        self._remove_button = create_button("Remove…", self._confirm_removal, "delete", "danger")
        toolbar = create_hbox(
            create_button("Add a recorder…", lambda: open_dialog(AddRecorderDialog(context, self)), "camera"),
            16,
            self._settings_button,
            self._edit_button,
            self._remove_button,
            None,
            create_button(
                "Import…",
                lambda: choose_files(
                    self,
                    "Import cameras",
                    "CSV (*.csv *.tsv *.txt)",
                    lambda paths: self.import_cameras(paths[0]),
                ),
            ),
            create_button(
                "Export…",
                lambda: choose_save_path(self, "Export cameras", "cameras.csv", self.export_cameras),
            ),
        )
        footer = create_hbox(None, create_button("Close", self.accept))
        self.setLayout(
            create_vbox(
                toolbar, self.table, self.banner, footer, spacing=12, margin=14, stretch_item=self.table
            )
        )
        self.resize(1260, 600)
        timer = QTimer(self, interval=_REFRESH_INTERVAL_MS)
        timer.timeout.connect(self._refresh_rows)
        timer.start()
        self._refresh_rows()

    def import_cameras(self, path: Path) -> None:
        """Read the CSV file `path`, and save its cameras after confirmation."""
        from lightanomaly.backup.camera_csv import read_camera_csv

        saved_cameras = self._context.settings.current.cameras
        run_in_background(
            self, lambda: read_camera_csv(path, saved_cameras), self._confirm_import, self.banner.show_error
        )

    def export_cameras(self, path: Path) -> None:
        """Write the saved cameras to the CSV file `path`."""
        from lightanomaly.backup.camera_csv import write_camera_csv

        cameras = self._context.settings.current.cameras
        message = f"Exported {format_count(len(cameras), 'camera')}, without passwords."
        run_in_background(
            self,
            lambda: write_camera_csv(path, cameras),
            lambda _: self.banner.show_message(message, "good"),
            self.banner.show_error,
        )

    def _confirm_import(self, cameras: list[Camera]) -> None:
        settings = self._context.settings.current
        command = SaveCameras(cameras=tuple(camera for camera in cameras if camera not in settings.cameras))
        if not command.cameras:
            self.banner.show_message("The file changes no camera.")
            return
        new_count = sum(not settings.find_camera(camera.id) for camera in command.cameras)
        summary = f"{format_count(new_count, 'camera')} added, {len(command.cameras) - new_count} changed."

        def save_cameras() -> None:
            run_in_background(
                self,
                lambda: self._context.engine.send_command(command),
                lambda _: self.banner.show_message(summary, "good"),
                self.banner.show_error,
            )

        ask_confirmation(self, "Import these cameras?", f"{summary} None is removed.", "Import", save_cameras)

    def _list_selected_cameras(self) -> list[CameraSnapshot]:
        cameras = self._context.cameras
        return [cameras[key] for key, item in self._items.items() if item.isSelected() and key in cameras]

    def _update_buttons(self) -> None:
        cameras = self._list_selected_cameras()
        self._settings_button.setEnabled(len(cameras) == 1)
        for button in (self._edit_button, self._remove_button):
            button.setEnabled(bool(cameras) and all(camera.saved and not camera.node for camera in cameras))

    def _open_settings(self) -> None:
        if len(cameras := self._list_selected_cameras()) == 1:
            open_dialog(CameraSettingsDialog(self._context, cameras[0], self))

    def _open_bulk_edit(self) -> None:
        open_dialog(
            BulkEditDialog(self._context, [camera.id for camera in self._list_selected_cameras()], self)
        )

    def _confirm_removal(self) -> None:
        cameras = self._list_selected_cameras()

        def remove_cameras() -> None:
            for camera in cameras:
                if not self._context.send_command(RemoveCamera(camera_id=camera.id), self.banner.show_error):
                    break
            self._refresh_rows()

        consequence = "They will no longer be watched. Their settings are deleted; their incidents stay."
        ask_confirmation(
            self, f"Remove {format_count(len(cameras), 'camera')}?", consequence, "Remove", remove_cameras
        )

    def _refresh_rows(self) -> None:
        cameras = {key: camera for key, camera in self._context.cameras.items() if not camera.playback}
        for camera_id in self._items.keys() - cameras.keys():
            self.table.takeTopLevelItem(self.table.indexOfTopLevelItem(self._items.pop(camera_id)))
        cameras_by_stream = defaultdict(list)
        for camera in cameras.values():
            if key := get_stream_key(camera.source):
                cameras_by_stream[camera.node, key].append(camera)
        for camera in cameras.values():
            if camera.id not in self._items:
                self._items[camera.id] = QTreeWidgetItem(self.table)
            group = cameras_by_stream.get((camera.node, get_stream_key(camera.source) or ""), [])
            _fill_row(self._items[camera.id], camera, [other.name for other in group if other is not camera])
        self._update_buttons()


def _fill_row(item: QTreeWidgetItem, camera: CameraSnapshot, duplicate_names: list[str]) -> None:
    status, stream = get_camera_status(camera), camera.stream
    notes = [f"Same address as {', '.join(duplicate_names)}."] if duplicate_names else []
    if camera.cause:
        notes.append(f"{capitalize_first(camera.cause)}.")
    elif camera.size:
        notes += list_camera_advice(camera.size, stream)
    cells = (
        format_camera_name(camera.name, camera.node),
        status.text,
        f"{camera.size[0]}×{camera.size[1]}" if camera.size else "",
        f"{stream.frame_rate:g} fps" if stream.frame_rate else "",
        f"every {stream.keyframe_interval_s:g} s" if stream.keyframe_interval_s else "",
        stream.codec,
        camera.model,
        Url.parse(camera.source).location,
        " ".join(notes),
    )
    for column, text in enumerate(cells):
        if item.text(column) != text:
            item.setText(column, text)
            item.setToolTip(column, escape_tooltip(text))
    item.setForeground(_STATE_COLUMN, get_color(status.color_name))
    item.setForeground(_NOTE_COLUMN, get_color("warning"))
