"""The Add Recorder dialog."""

from collections.abc import Callable
from itertools import chain, count
from queue import SimpleQueue
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QIcon, QImage, QIntValidator, QPixmap
from PySide6.QtWidgets import QComboBox, QGridLayout, QListWidget, QListWidgetItem, QWidget

from lightanomaly.live.api.commands import SaveCameras
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import capitalize_first
from lightanomaly.ui.theme import get_color
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_text_field, create_vbox
from lightanomaly.ui.widgets.dialogs import SavingDialog
from lightanomaly.ui.widgets.text import Label, escape_tooltip, format_count
from lightanomaly.ui.workers import BackgroundWorker, is_cancelled, run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.video.stream import recorder_makes
from lightanomaly.video.urls import get_stream_key

if TYPE_CHECKING:
    from lightanomaly.video.stream.recorder_probe import ChannelProbe

_THUMBNAIL_SIZE = QSize(192, 108)
_POLL_INTERVAL_MS = 100
_HELP_TEXT = "Double-click a name to change it. The channels share one stored password."


class AddRecorderDialog(SavingDialog):
    """Lists a recorder's channels with pictures, and saves the ticked ones as cameras with one login."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent, "Add a recorder", "Add cameras")
        self._context = context
        self._probes: list[ChannelProbe] = []
        self._pending_probes: SimpleQueue[ChannelProbe] = SimpleQueue()
        self._search_worker: BackgroundWorker | None = None
        self.make_combo_box = QComboBox()
        self.make_combo_box.addItems(recorder_makes.MAKES)
        self.host_field = create_text_field()
        self.user_field = create_text_field()
        self.password_field = create_text_field(is_password=True)
        self.port_field = create_text_field(placeholder="Usual")
        self.port_field.setValidator(QIntValidator(1, 65_535, self))
        self.port_field.setFixedWidth(80)
        self.search_button = create_button("Find channels", self.start_search, "review")
        fields = {
            "Make": self.make_combo_box,
            "Host": self.host_field,
            "User": self.user_field,
            "Password": self.password_field,
            "RTSP port": self.port_field,
            "": self.search_button,
        }
        form = QGridLayout()
        for column, (title, field) in enumerate(fields.items()):
            form.addWidget(Label(title, "muted"), 0, column)
            form.addWidget(field, 1, column)
            field.setAccessibleName(title)
        for column, stretch_factor in ((1, 2), (2, 1), (3, 1)):
            form.setColumnStretch(column, stretch_factor)
        self.channel_list = QListWidget()
        self.channel_list.setViewMode(QListWidget.ViewMode.IconMode)
        self.channel_list.setMovement(QListWidget.Movement.Static)
        self.channel_list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.channel_list.setIconSize(_THUMBNAIL_SIZE)
        self.channel_list.setGridSize(_THUMBNAIL_SIZE + QSize(44, 40))
        self.channel_list.itemChanged.connect(self._update_save_button)
        footer = create_hbox(
            create_button("Tick all", lambda: self._set_all_checked(True)),
            create_button("Tick none", lambda: self._set_all_checked(False)),
            Label(_HELP_TEXT, "muted"),
            None,
            self.button_box,
        )
        self.setLayout(
            create_vbox(
                form,
                self.channel_list,
                self.banner,
                footer,
                spacing=12,
                margin=14,
                stretch_item=self.channel_list,
            )
        )
        self.resize(1010, 640)
        self.make_combo_box.currentTextChanged.connect(self._on_make_changed)
        self._on_make_changed(recorder_makes.ONVIF)
        self._update_save_button()
        self.host_field.setFocus()
        timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        timer.timeout.connect(self._show_pending_probes)
        timer.start()
        self.finished.connect(self._cancel_search)
        self.accepted.connect(lambda: context.camera_requested.emit(""))

    def start_search(self) -> None:
        """List the channels in the background. Each appears as soon as it has a picture."""
        from lightanomaly.video.stream.recorder_channels import Recorder
        from lightanomaly.video.stream.recorder_probe import probe_recorder

        if not self.port_field.hasAcceptableInput() and self.port_field.text():
            self.banner.show_error("The RTSP port must be from 1 to 65535")
            return
        recorder = Recorder(
            self.make_combo_box.currentText(),
            self.host_field.text(),
            self.user_field.text().strip(),
            self.password_field.text(),
            self.locale().toInt(self.port_field.text())[0] or None,
        )
        self._cancel_search()
        self._probes.clear()
        self.channel_list.clear()
        self._update_save_button()
        self._pending_probes = SimpleQueue()  # A cancelled search may still write to the old queue.
        pending_probes = self._pending_probes

        def collect_probes() -> None:
            for probe in probe_recorder(recorder, is_cancelled):
                pending_probes.put(probe)

        self.banner.show_message("Looking for channels…")
        self._search_worker = run_in_background(
            self,
            collect_probes,
            self._on_search_finished,
            lambda text: self.banner.show_error(capitalize_first(text)),
        )

    def create_save_task(self) -> Callable[[], object]:
        """Return the task that saves the ticked channels."""
        cameras = []
        for item, probe in self._list_checked_channels():
            if not (name := item.text().strip()):
                raise UserError(f"Give {probe.channel.name} a name")
            url, main_url = probe.channel.url, probe.channel.main_url
            main_source = main_url.text if main_url else ""
            cameras.append(
                Camera(name=name, source=url.text, main_source=main_source, shared_login=bool(url.password))
            )
        command = SaveCameras(cameras=tuple(cameras))
        return lambda: self._context.engine.send_command(command)

    def _cancel_search(self) -> None:
        if self._search_worker:
            self._search_worker.cancel()

    def _on_make_changed(self, make: str) -> None:
        is_unifi = make == recorder_makes.UNIFI
        self.host_field.setPlaceholderText(
            "The cameras' rtsps:// links, separated by spaces"
            if is_unifi
            else "192.0.2.10, or 192.0.2.10:PORT"
        )
        for field in (self.user_field, self.password_field, self.port_field):
            field.setEnabled(not is_unifi)

    def _on_search_finished(self, _: None) -> None:
        self._show_pending_probes()
        failed_probes = [probe for probe in self._probes if probe.error]
        message = f"Found {format_count(len(self._probes) - len(failed_probes), 'channel')}."
        if failed_probes:
            message += f" {len(failed_probes)} more gave no picture ({failed_probes[0].error})."
        self.banner.show_message(message, "warning" if failed_probes else "good")

    def _show_pending_probes(self) -> None:
        while not self._pending_probes.empty():
            self._add_probe(self._pending_probes.get())

    def _add_probe(self, probe: "ChannelProbe") -> None:
        cameras, channel = self._context.settings.current.cameras, probe.channel
        keys = {get_stream_key(url.text) for url in (channel.url, channel.main_url) if url} - {None}
        saved_camera = next((camera for camera in cameras if get_stream_key(camera.source) in keys), None)
        used_names = {camera.name for camera in cameras}
        names = chain([channel.name[:190]], (f"{channel.name[:190]} ({number})" for number in count(2)))
        item = QListWidgetItem(
            _create_thumbnail(probe, saved_camera), next(name for name in names if name not in used_names)
        )
        if saved_camera:
            item.setText(f"Added: {saved_camera.name}")
            item.setFlags(Qt.ItemFlag.NoItemFlags)
        else:
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable | Qt.ItemFlag.ItemIsUserCheckable)
            item.setCheckState(Qt.CheckState.Unchecked if probe.error else Qt.CheckState.Checked)
        detail = f"{probe.size[0]}×{probe.size[1]}" if probe.size else str(probe.error)
        item.setToolTip(escape_tooltip(f"{channel.url}\n{detail}"))
        self._probes.append(probe)
        self.channel_list.addItem(item)
        self._update_save_button()

    def _list_checked_channels(self) -> "list[tuple[QListWidgetItem, ChannelProbe]]":
        pairs = ((self.channel_list.item(index), probe) for index, probe in enumerate(self._probes))
        return [(item, probe) for item, probe in pairs if item.checkState() == Qt.CheckState.Checked]

    def _set_all_checked(self, is_checked: bool) -> None:
        for item in map(self.channel_list.item, range(self.channel_list.count())):
            if item.flags() & Qt.ItemFlag.ItemIsUserCheckable:
                item.setCheckState(Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked)

    def _update_save_button(self) -> None:
        camera_count = len(self._list_checked_channels())
        self.save_button.setText(
            f"Add {format_count(camera_count, 'camera')}" if camera_count else "Add cameras"
        )
        self.save_button.setEnabled(camera_count > 0)
        (self.save_button if camera_count else self.search_button).setDefault(True)


def _create_thumbnail(probe: "ChannelProbe", saved_camera: Camera | None) -> QIcon:
    """Return the channel's picture. That of a saved camera is blank, because it may have privacy zones."""
    if (image := probe.thumbnail) is None or saved_camera:
        pixmap = QPixmap(_THUMBNAIL_SIZE)
        pixmap.fill(get_color("raised"))
        return QIcon(pixmap)
    height, width = image.shape[:2]
    return QIcon(
        QPixmap.fromImage(
            QImage(image.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
        )
    )
