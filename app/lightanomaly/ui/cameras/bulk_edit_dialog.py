"""The dialog that changes several cameras at once."""

from collections.abc import Callable, Iterable

from PySide6.QtWidgets import QComboBox, QWidget

from lightanomaly.live.api.commands import SaveCameras
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.controls import create_form, create_text_field, create_vbox
from lightanomaly.ui.widgets.dialogs import SavingDialog
from lightanomaly.ui.widgets.text import Label, format_count
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url
from lightanomaly.vision.kinds import INTRUSION, SENSITIVITIES

_SWITCH_TITLES = {
    "armed": "Armed",
    "send_snapshots": "Send snapshots",
    "record_sound": "Record sound",
    "lights_go_out": "The lights go out",
}
_COPY_HELP_TEXT = (
    "Copies the alarm types, with their sensitivities, priorities and schedules. Zones stay as they are."
)


def _create_choice_box(choices: Iterable[tuple[str, object]]) -> QComboBox:
    """Return a combo box of (text, value) pairs, whose value is None until the user chooses one."""
    combo_box = QComboBox(minimumContentsLength=28)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for text, value in (("Unchanged", None), *choices):
        combo_box.addItem(text, value)
    return combo_box


class BulkEditDialog(SavingDialog):
    """Applies the fields that the user sets to each of the saved cameras `camera_ids`."""

    def __init__(self, context: AppContext, camera_ids: list[str], parent: QWidget) -> None:
        super().__init__(parent, f"Edit {format_count(len(camera_ids), 'camera')}", "Save")
        self._context, self._camera_ids = context, camera_ids
        self.template_combo_box = _create_choice_box(
            (camera.name, camera.id) for camera in context.settings.current.cameras
        )
        self.sensitivity_combo_box = _create_choice_box(
            (level.capitalize(), level) for level in SENSITIVITIES
        )
        self.switch_combo_boxes = {
            key: _create_choice_box((("Yes", True), ("No", False))) for key in _SWITCH_TITLES
        }
        self.host_field = create_text_field(placeholder="Unchanged")
        self.password_field = create_text_field(placeholder="Unchanged", is_password=True)
        form = create_form(
            ("Copy settings from", self.template_combo_box),
            ("", Label(_COPY_HELP_TEXT, "muted", wrap=True)),
            ("Sensitivity", self.sensitivity_combo_box),
            *((title, self.switch_combo_boxes[key]) for key, title in _SWITCH_TITLES.items()),
            ("Host", self.host_field),
            ("Password", self.password_field),
        )
        self.setLayout(create_vbox(form, None, self.banner, self.button_box, spacing=12, margin=14))
        self.resize(520, 400)

    def create_save_task(self) -> Callable[[], object]:
        """Return the task that saves all cameras, or none."""
        cameras = filter(None, map(self._context.settings.current.find_camera, self._camera_ids))
        command = SaveCameras(
            cameras=tuple(map(self._apply_fields, cameras)), password=self.password_field.text() or None
        )
        return lambda: self._context.engine.send_command(command)

    def _apply_fields(self, camera: Camera) -> Camera:
        if template := self._context.settings.current.find_camera(self.template_combo_box.currentData()):
            camera = _copy_alarm_settings(template, camera)
        changes = {
            key: value
            for key, box in self.switch_combo_boxes.items()
            if (value := box.currentData()) is not None
        }
        if level := self.sensitivity_combo_box.currentData():
            changes["watch"] = camera.watch.replace_sensitivity(level)
        url, main_url = Url.parse(camera.source), Url.parse(camera.main_source)
        if self.password_field.text():
            if not url.user:
                raise UserError(f"{camera.name} has no user name: give it one in its settings")
            changes["shared_login"] = True
        if host_text := self.host_field.text().strip():
            endpoint = Url.parse(f"rtsp://{host_text}")
            if not endpoint.host or endpoint.resource or endpoint.userinfo:
                raise UserError("Give a host such as 192.0.2.10, or 192.0.2.10:554")
            if not url.host:
                raise UserError(f"{camera.name} is a webcam, and has no host")
            changes["source"] = url.replace_endpoint(endpoint.host, endpoint.port or url.port).text
            if main_url.host == url.host:
                port = endpoint.port if endpoint.port and main_url.port == url.port else main_url.port
                changes["main_source"] = main_url.replace_endpoint(endpoint.host, port).text
        return camera.model_copy(update=changes)


def _copy_alarm_settings(template: Camera, camera: Camera) -> Camera:
    """Return `camera` with the settings of `template` that do not depend on the view."""
    kinds = tuple(kind for kind in template.watch.kinds if kind != INTRUSION)
    if INTRUSION in template.watch.kinds and any(zone.kind == INTRUSION for zone in camera.watch.zones):
        kinds += (INTRUSION,)
    detection_settings = template.watch.model_copy(
        update={"kinds": kinds, "zones": camera.watch.zones, "rotate": camera.watch.rotate}
    )
    return camera.model_copy(update={"watch": detection_settings, "schedule": template.schedule})
