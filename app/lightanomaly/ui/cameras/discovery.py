"""Tabs that fill in a camera's URL from local webcams or by ONVIF discovery."""

from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QWidget

from lightanomaly.ui.cameras.connection import ConnectionForm
from lightanomaly.ui.formatting import capitalize_first
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox
from lightanomaly.ui.widgets.text import Label, format_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.url import Url

if TYPE_CHECKING:
    from lightanomaly.video.stream.onvif import OnvifDevice
    from lightanomaly.video.stream.onvif_media import OnvifStream
    from lightanomaly.video.stream.webcam import Webcam


def _create_combo_box(placeholder: str, editable: bool = False) -> QComboBox:
    combo_box = QComboBox(placeholderText=placeholder, editable=editable, minimumContentsLength=12)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    if field := combo_box.lineEdit():
        field.setPlaceholderText(placeholder)
    return combo_box


class _DiscoveryTab(QWidget):
    """Base class of tabs that write the selected source into a `ConnectionForm`."""

    def __init__(self, connection_form: ConnectionForm, banner: Banner) -> None:
        super().__init__()
        self._connection_form, self._banner = connection_form, banner

    def _fill_form(self, name: str, address: str) -> None:
        self._connection_form.address_field.setText(address)
        if not self._connection_form.name_field.isModified():
            self._connection_form.name_field.setText(name)

    def _show_error(self, error_message: str) -> None:
        self._banner.show_error(capitalize_first(error_message))


class WebcamDiscoveryTab(_DiscoveryTab):
    """Lists this computer's webcams each time it is shown."""

    def __init__(self, connection_form: ConnectionForm, banner: Banner) -> None:
        super().__init__(connection_form, banner)
        self.webcam_combo_box = _create_combo_box("No webcam is connected")
        self.webcam_combo_box.currentIndexChanged.connect(self._on_webcam_selected)
        self.setLayout(
            create_vbox(
                create_hbox(
                    self.webcam_combo_box,
                    create_button("Look again", self._discover_webcams, "replay"),
                    stretch_item=self.webcam_combo_box,
                ),
                None,
            )
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._discover_webcams()

    def _discover_webcams(self) -> None:
        from lightanomaly.video.stream.webcam import list_webcams

        run_in_background(self, list_webcams, self._show_webcams, self._show_error)

    def _show_webcams(self, webcams: "list[Webcam]") -> None:
        self.webcam_combo_box.clear()
        for webcam in webcams:
            self.webcam_combo_box.addItem(webcam.name, webcam.address)
        self.webcam_combo_box.setCurrentIndex(0)

    def _on_webcam_selected(self, index: int) -> None:
        if index >= 0:
            self._fill_form(self.webcam_combo_box.currentText(), self.webcam_combo_box.currentData())


class OnvifDiscoveryTab(_DiscoveryTab):
    """Discovers ONVIF cameras and their streams. It uses the network only when a button is pressed."""

    def __init__(self, connection_form: ConnectionForm, banner: Banner) -> None:
        super().__init__(connection_form, banner)
        self.search_button = create_button("Search the network", self._discover_devices, "review")
        self.device_combo_box = _create_combo_box("A camera that was found, or its host", editable=True)
        self.list_streams_button = create_button("List streams", self._request_streams)
        self.stream_combo_box = _create_combo_box("Its streams")
        self.stream_combo_box.currentIndexChanged.connect(self._on_stream_selected)
        self._devices_by_label: dict[str, OnvifDevice] = {}
        self._device_name = ""
        help_label = Label(
            "Enter the camera's user and password below, then list its streams.", "muted", wrap=True
        )
        controls_layout = create_hbox(
            self.search_button, self.device_combo_box, self.list_streams_button, self.stream_combo_box
        )
        controls_layout.setStretch(1, 1)
        controls_layout.setStretch(3, 1)
        self.setLayout(create_vbox(controls_layout, help_label))

    def _discover_devices(self) -> None:
        from lightanomaly.video.stream import onvif

        self._banner.show_message("Searching…")
        run_in_background(self, onvif.discover_devices, self._show_devices, self._show_error)

    def _show_devices(self, devices: "list[OnvifDevice]") -> None:
        self._devices_by_label = {
            f"{device.name} ({Url.parse(device.url).location.partition('/')[0]})": device
            for device in devices
        }
        self.device_combo_box.clear()
        self.device_combo_box.addItems(list(self._devices_by_label))
        self.device_combo_box.setCurrentIndex(0)
        if devices:
            self._banner.show_message(f"Found {format_count(len(devices), 'camera')}.", "good")
        else:
            self._banner.show_message(
                "No camera answered. Switch ONVIF on in the camera, or type its host.", "warning"
            )

    def _request_streams(self) -> None:
        from lightanomaly.video.stream.onvif_media import list_streams

        device = self._devices_by_label.get(self.device_combo_box.currentText())
        address, self._device_name = (
            (device.url, device.name) if device else (self.device_combo_box.currentText(), "")
        )
        credentials = (
            self._connection_form.user_field.text().strip(),
            self._connection_form.password_field.text(),
        )
        self._banner.show_message("Asking the camera…")
        run_in_background(
            self, lambda: list_streams(address, *credentials), self._show_streams, self._show_error
        )

    def _show_streams(self, streams: "list[OnvifStream]") -> None:
        self.stream_combo_box.clear()
        for stream in streams:
            self.stream_combo_box.addItem(stream.label, stream.url)
        self.stream_combo_box.setCurrentIndex(0)
        self._banner.show_message(
            "The stream that suits analysis best is chosen: a larger one only costs more."
        )

    def _on_stream_selected(self, index: int) -> None:
        if index >= 0:
            self._fill_form(self._device_name, self.stream_combo_box.currentData())
