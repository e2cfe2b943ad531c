"""The form for a camera's name, URL and credentials."""

from itertools import count

from PySide6.QtWidgets import QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.incidents.audit import ACCEPTED_CERTIFICATE
from lightanomaly.live.api.commands import SaveCamera
from lightanomaly.settings.schema import STREAM_SCHEMES, Camera
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import capitalize_first
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_checkbox,
    create_form,
    create_hbox,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.frame_view import FrameView
from lightanomaly.ui.widgets.text import Label
from lightanomaly.ui.workers import BackgroundWorker, is_cancelled, run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url
from lightanomaly.video.stream.certificate_pins import (
    CertificatePin,
    accept_certificate,
    get_endpoint,
    load_pin,
)
from lightanomaly.video.stream.properties import format_stream_report
from lightanomaly.video.urls import get_login_name, get_source_kind, get_stream_key, redact_url
from lightanomaly.vision.detections import Image
from lightanomaly.vision.zones import apply_privacy_masks


class ConnectionForm(QWidget):
    """Edits `saved_camera` or a new camera, and tests the connection. Results appear in `banner`."""

    def __init__(self, context: AppContext, banner: Banner, saved_camera: Camera | None = None) -> None:
        super().__init__()
        self._context, self._banner, self._saved_camera = context, banner, saved_camera
        self._test_worker: BackgroundWorker | None = None
        url = Url.parse(saved_camera.source if saved_camera else "")
        address, user, password = url.replace_login().text, url.user, url.password
        self._stored_password = password
        self.name_field = create_text_field(saved_camera.name if saved_camera else "", "Hall")
        self.name_field.setMaxLength(200)
        self.address_field = create_text_field(address, "rtsp://192.0.2.10:554/stream, or http:// for MJPEG")
        self.main_address_field = create_text_field(
            redact_url(saved_camera.main_source) if saved_camera else "",
            "Optional: the full-size stream, for evidence",
        )
        self.user_field = create_text_field(user, "If the camera asks for one")
        self.password_field = create_text_field(
            placeholder=self._describe_stored_password(), is_password=True
        )
        self.snapshots_checkbox = create_checkbox(
            "Send snapshots with notifications", bool(saved_camera and saved_camera.send_snapshots)
        )
        self.sound_checkbox = create_checkbox(
            "Record sound in clips", bool(saved_camera and saved_camera.record_sound)
        )
        self.lights_checkbox = create_checkbox(
            "The lights go out here: a black picture is no fault",
            bool(saved_camera and saved_camera.lights_go_out),
        )
        self.test_button = create_button(
            "Test",
            lambda: context.run_with_permission(Permission.CHANGE_SETTINGS, self.run_connection_test),
            "play",
        )
        self.trust_button = create_button(
            "Trust the new certificate",
            lambda: context.run_with_permission(Permission.CHANGE_SETTINGS, self._accept_certificate),
        )
        self.trust_button.hide()
        self._changed_pin: CertificatePin | None = None
        self.preview = FrameView("Test shows the picture here, or the cause")
        self.preview.setMinimumSize(300, 170)
        self.stream_label = Label("", "muted", wrap=True)
        self.duplicate_label = Label("", "warning", wrap=True)
        self.address_field.textChanged.connect(self._show_duplicate_warning)
        self._show_duplicate_warning()
        fields = create_form(
            ("Name", self.name_field),
            ("Address", self.address_field),
            ("Main stream", self.main_address_field),
            ("User", self.user_field),
            ("Password", self.password_field),
            ("", self.snapshots_checkbox),
            ("", self.sound_checkbox),
            ("", self.lights_checkbox),
            ("", create_hbox(self.test_button, self.trust_button, None)),
        )
        layout = create_hbox(
            create_vbox(fields, self.duplicate_label, None),
            create_vbox(self.preview, self.stream_label, stretch_item=self.preview),
            spacing=16,
        )
        layout.setStretch(0, 5)
        layout.setStretch(1, 4)
        self.setLayout(layout)
        self._offer_changed_certificate()

    def create_save_command(self, camera: Camera | None = None) -> SaveCamera:
        """Return the command that saves the form into `camera`, or into a new camera.

        Raises:
            UserError: The URL or credentials are invalid, or the name is in use.
        """
        source, password = self._read_source()
        other_names = {
            other.name
            for other in self._context.settings.current.cameras
            if not camera or other.id != camera.id
        }
        name = self.name_field.text().strip() or next(
            n for i in count(1) if (n := f"Camera {i}") not in other_names
        )
        if name in other_names:
            raise UserError(f"There is already a camera named {name}")
        fields = {"name": name, "source": source, "send_snapshots": self.snapshots_checkbox.isChecked()}
        fields["main_source"] = self.main_address_field.text()
        fields["record_sound"] = self.sound_checkbox.isChecked()
        fields["lights_go_out"] = self.lights_checkbox.isChecked()
        return SaveCamera(camera=Camera.model_validate(dict(camera or {}) | fields), password=password)

    def run_connection_test(self) -> None:
        """Connect in the background, and show the first frame or the error."""
        try:
            source, password = self._read_source()
        except UserError as error:
            self._banner.show_error(str(error))
            return

        def read_first_frame() -> Image:
            from lightanomaly.live.connection_test import capture_test_image

            return capture_test_image(source, password, self._saved_camera)

        if self._test_worker:
            self._test_worker.cancel()
        self.trust_button.hide()
        self._banner.show_message("Connecting…")
        self.preview.set_image(None)
        self.stream_label.clear()
        self._test_worker = run_in_background(
            self,
            read_first_frame,
            lambda frame: self._show_test_frame(frame, source, password),
            self._show_test_error,
        )

    def _describe_stored_password(self) -> str:
        if not (self._saved_camera and self._stored_password):
            return ""
        login_name = get_login_name(self._saved_camera.source)
        camera_count = sum(
            camera.shared_login and get_login_name(camera.source) == login_name
            for camera in self._context.settings.current.cameras
        )
        is_shared = self._saved_camera.shared_login and camera_count > 1
        return f"Unchanged. A new one applies to {camera_count} cameras" if is_shared else "Unchanged"

    def _show_test_error(self, error_message: str) -> None:
        self._banner.show_error(capitalize_first(error_message))
        self._offer_changed_certificate()

    def _offer_changed_certificate(self) -> None:
        """Show the fingerprint and the trust button if the camera's certificate differs from its pin."""
        endpoint = get_endpoint(Url.parse(self.address_field.text()))
        if endpoint and (pin := load_pin(endpoint)) and pin.rejected_fingerprint:
            self._changed_pin = pin
            self.trust_button.show()
            fingerprint = bytes.fromhex(pin.rejected_fingerprint).hex(" ", 4)
            self._banner.show_error(
                f"The certificate of {endpoint} has changed, so it gets no login. Trust the new one only if "
                f"the camera was reset or replaced.\nSHA-256: {fingerprint}"
            )

    def _accept_certificate(self) -> None:
        assert self._changed_pin
        try:
            accept_certificate(self._changed_pin)
        except UserError as error:
            self._banner.show_error(str(error))
        else:
            pin = self._changed_pin
            self._context.access.record_action(
                ACCEPTED_CERTIFICATE, pin.endpoint, pin.describe_change(), Permission.CHANGE_SETTINGS
            )
            self.run_connection_test()

    def _show_test_frame(self, frame: Image, source: str, password: str | None) -> None:
        self.preview.set_image(
            apply_privacy_masks(frame, self._saved_camera.watch.zones if self._saved_camera else ())
        )
        self._banner.show_message("The camera works.", "good")
        self.stream_label.setText("Measuring the stream…")

        def describe_stream() -> str:
            from lightanomaly.live.connection_test import measure_stream

            return format_stream_report(*measure_stream(source, password, self._saved_camera, is_cancelled))

        self._test_worker = run_in_background(
            self, describe_stream, self.stream_label.setText, self.stream_label.setText
        )

    def _show_duplicate_warning(self) -> None:
        key, own_id = (
            get_stream_key(self.address_field.text().strip()),
            self._saved_camera and self._saved_camera.id,
        )
        cameras = self._context.settings.current.cameras
        names = [
            camera.name
            for camera in cameras
            if key and camera.id != own_id and get_stream_key(camera.source) == key
        ]
        self.duplicate_label.setText(f"{names[0]} already has this address." if names else "")

    def _read_source(self) -> tuple[str, str | None]:
        """Return the source URL and any newly typed password. Credentials in the URL override stored ones."""
        address, password = self.address_field.text().strip(), self.password_field.text() or None
        if get_source_kind(address) == "webcam":
            return address, None
        url = Url.parse(address)
        if url.scheme not in STREAM_SCHEMES or not url.host:
            raise UserError(
                "The address must start with rtsp://, rtsps://, http://, https://, rtmp:// or rtmps:// "
                "and a host, or name a webcam"
            )
        user = self.user_field.text().strip() or url.user
        if url.password and not password:
            return (url if url.user else url.replace_login(user, url.password)).text, None
        if password and not user:
            raise UserError("Give the user name that goes with this password")
        return url.replace_login(user, self._stored_password if user and not password else "").text, password
