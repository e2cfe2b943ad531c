"""The dialog that edits one notification destination."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from PySide6.QtWidgets import QComboBox, QTabWidget, QWidget

from lightanomaly.notifications.service_forms import SERVICE_FORMS
from lightanomaly.notifications.urls import get_destination_url
from lightanomaly.settings.schema import Camera, Destination, DestinationKind
from lightanomaly.ui.cameras.schedule_editor import ScheduleEditor
from lightanomaly.ui.preferences.fields import CertificateField, run_form_test
from lightanomaly.ui.preferences.selection_list import SelectionList
from lightanomaly.ui.preferences.service_fields import ServiceFields
from lightanomaly.ui.widgets.controls import (
    add_tab,
    create_button,
    create_checkbox,
    create_form,
    create_hbox,
    create_text_field,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.dialogs import SavingDialog
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.kinds import RULE_KINDS, format_kind

_ADDRESS_KIND_TEXTS: dict[DestinationKind, tuple[str, str]] = {
    "webhook": ("Webhook", "https://example.com/hook"),
    "mqtt": ("MQTT", "mqtts://user:password@example.com:8883"),
    "apprise": ("Other service, by Apprise address", "tgram://BOT_TOKEN/CHAT_ID"),
}
"""(display name, example URL) of the types that take an address instead of a form."""


def send_test_notification(destination: Destination) -> str:
    """Send a test to `destination`, and return the result's text. Blocks; raises UserError on failure."""
    from lightanomaly.notifications.destination_test import send_test_notification

    return send_test_notification(destination)


class DestinationDialog(SavingDialog):
    """Edits a destination in memory. `destination` holds the full URL until the preferences are saved."""

    def __init__(
        self,
        parent: QWidget,
        used_names: Collection[str],
        cameras: Sequence[Camera],
        model_kinds: Sequence[str],
        original: Destination | None = None,
    ) -> None:
        super().__init__(parent, "Notification", "OK")
        self._used_names, self._original = used_names, original
        self.destination = initial = original or Destination(name="Duty phone", kind="apprise")
        self.tabs = QTabWidget()
        add_tab(self.tabs, "Send to", self._create_service_tab(initial))
        add_tab(self.tabs, "Cameras and alarms", self._create_routing_tab(initial, cameras, model_kinds))
        self.schedule_editor = add_tab(self.tabs, "Hours", ScheduleEditor(initial.schedule, "Notify"))
        self.test_button = create_button("Send a test", self._send_test, "bell")
        buttons = create_hbox(self.test_button, self.button_box)
        self.setLayout(create_vbox(self.tabs, self.banner, buttons, margin=14, stretch_item=self.tabs))
        self.resize(740, 580)
        self.kind_combo_box.currentIndexChanged.connect(self._update_visible_fields)
        self._update_visible_fields()
        if original and original.kind == "apprise":
            run_in_background(
                self, partial(get_destination_url, original), self._show_stored_url, self.banner.show_error
            )

    def _create_service_tab(self, initial: Destination) -> QWidget:
        self.name_field = create_text_field(initial.name if self._original else "", initial.name)
        self.kind_combo_box = QComboBox()
        self.kind_combo_box.addItems([form.title for form in SERVICE_FORMS])
        for kind, (title, _) in _ADDRESS_KIND_TEXTS.items():
            self.kind_combo_box.addItem(title, kind)
        if self._original:
            self.kind_combo_box.setCurrentIndex(self.kind_combo_box.findData(initial.kind))
        self.address_field = create_text_field()
        self.certificate_field = CertificateField(initial.ca_file)
        self.topic_field = create_text_field(initial.topic)
        self.home_assistant_checkbox = create_checkbox(
            "Announce cameras to Home Assistant", initial.home_assistant
        )
        self.enabled_checkbox = create_checkbox("Switched on", initial.enabled)
        self._form_layout = create_form(
            ("Name", create_hbox(self.name_field, self.enabled_checkbox, spacing=14)),
            ("Type", self.kind_combo_box),
            ("Address", self.address_field),
            ("Certificate", self.certificate_field),
            ("Topic", self.topic_field),
            ("", self.home_assistant_checkbox),
        )
        self.service_fields = {form.title: ServiceFields(form, self._form_layout) for form in SERVICE_FORMS}
        return wrap_in_widget(create_vbox(self._form_layout, None))

    def _create_routing_tab(
        self, initial: Destination, cameras: Sequence[Camera], model_kinds: Sequence[str]
    ) -> QWidget:
        self.contact_combo_box = QComboBox()
        self.contact_combo_box.addItem("At once", "first")
        self.contact_combo_box.addItem("As second contact, of alarms that nobody acknowledges", "second")
        self.contact_combo_box.setCurrentIndex(self.contact_combo_box.findData(initial.contact))
        self.faults_checkbox = create_checkbox(
            "Also of faults, such as a camera going offline", initial.faults
        )
        ids_by_name = {camera.name: camera.id for camera in cameras}
        self.camera_list = SelectionList(
            "camera",
            {camera.id: camera.name for camera in cameras},
            [ids_by_name.get(key, key) for key in initial.cameras],
        )
        kinds = (*model_kinds, *RULE_KINDS, *initial.kinds)
        self.kind_list = SelectionList(
            "alarm type", {kind: format_kind(kind) for kind in kinds}, initial.kinds
        )
        lists = create_hbox(self.camera_list, self.kind_list, spacing=16)
        contact_form = create_form(("Notify", self.contact_combo_box), ("", self.faults_checkbox))
        return wrap_in_widget(create_vbox(contact_form, 8, lists, stretch_item=lists))

    def _show_stored_url(self, url: str) -> None:
        """Select and fill the form that built `url`, if there is one."""
        for title, fields in self.service_fields.items():
            if values := fields.form.parse_url(url):
                fields.set_values(values)
                self.kind_combo_box.setCurrentText(title)

    def create_save_task(self) -> Callable[[], object]:
        """Validate the form, and return the task that sets `destination`."""
        resolve_destination = self._read_form()
        return lambda: setattr(self, "destination", resolve_destination())

    def _read_form(self) -> Callable[[], Destination]:
        """Validate the form, and return a function that yields the destination.

        That function may block on the keyring, to load a URL that was left unchanged.
        """
        original, name = self._original, self.name_field.text().strip() or self.name_field.placeholderText()
        if name in self._used_names:
            raise UserError(f"There is already a notification named {name}")
        service_fields = self.service_fields.get(self.kind_combo_box.currentText())
        form_destination = Destination(
            name=name,
            kind=self.kind_combo_box.currentData() or "apprise",
            url=service_fields.build_url() if service_fields else self.address_field.text().strip(),
            enabled=self.enabled_checkbox.isChecked(),
            contact=self.contact_combo_box.currentData(),
            faults=self.faults_checkbox.isChecked(),
            cameras=self.camera_list.read_keys(),
            kinds=self.kind_list.read_keys(),
            schedule=self.schedule_editor.read_schedule(),
            ca_file=self.certificate_field.get_path(),
            topic=self.topic_field.text().strip(),
            home_assistant=self.home_assistant_checkbox.isChecked(),
        )
        if not form_destination.url and original and original.kind == form_destination.kind:
            return lambda: form_destination.model_copy(update={"url": get_destination_url(original)})
        if "://" not in form_destination.url:
            raise UserError(f"Give an address such as {_ADDRESS_KIND_TEXTS[form_destination.kind][1]}")
        return lambda: form_destination

    def _send_test(self) -> None:
        def create_test_task() -> Callable[[], str]:
            resolve_destination = self._read_form()
            return lambda: send_test_notification(resolve_destination())

        run_form_test(self.test_button, self.banner, create_test_task)

    def _update_visible_fields(self) -> None:
        kind = self.kind_combo_box.currentData()
        if kind:
            is_original_kind = self._original and self._original.kind == kind
            self.address_field.setPlaceholderText(
                "Unchanged" if is_original_kind else _ADDRESS_KIND_TEXTS[kind][1]
            )
        self._form_layout.setRowVisible(self.address_field, bool(kind))
        self._form_layout.setRowVisible(self.certificate_field, kind in ("webhook", "mqtt"))
        for field in (self.topic_field, self.home_assistant_checkbox):
            self._form_layout.setRowVisible(field, kind == "mqtt")
        for title, fields in self.service_fields.items():
            fields.set_visible(title == self.kind_combo_box.currentText())
