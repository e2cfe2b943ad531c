"""The fleet tab of the Preferences dialog."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from lightanomaly.settings.schema import FleetSettings
from lightanomaly.ui.preferences.fields import CertificateField, run_form_test
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_form,
    create_hbox,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.text import Label
from lightanomaly.utils.url import Url

_HELP_TEXT = (
    "Machines that run “lightanomaly monitor” with the same broker and site appear on this wall, and their "
    "alarms sound here. Leave the broker empty to watch only this computer's cameras."
)


class FleetTab(QWidget):
    """Edits the broker settings that make this window a console for other machines."""

    def __init__(self, fleet: FleetSettings, banner: Banner) -> None:
        super().__init__()
        self._original_settings = fleet
        url = Url.parse(fleet.broker)
        address, user, self._url_password = url.replace_login().text, url.user, url.password
        self.broker_field, self.user_field = (
            create_text_field(address, "mqtts://example.com:8883"),
            create_text_field(user),
        )
        self.password_field = create_text_field(
            placeholder="Unchanged" if fleet.broker else "", is_password=True
        )
        self.password_field.setEnabled(not fleet.password_file)
        self.certificate_field, self.site_field = (
            CertificateField(fleet.ca_file),
            create_text_field(fleet.site),
        )
        self.test_button = create_button(
            "Test",
            lambda: run_form_test(self.test_button, banner, self._create_test_task, "The broker works."),
            "play",
        )
        fields = create_form(
            ("Broker", self.broker_field),
            ("User", self.user_field),
            ("Password", self.password_field),
            ("Certificate", self.certificate_field),
            ("Site", self.site_field),
            ("", create_hbox(self.test_button, None)),
        )
        self.setLayout(create_vbox(Label(_HELP_TEXT, "muted", wrap=True), 4, fields, None))

    def read_settings(self) -> tuple[FleetSettings, str]:
        """Return the settings without a password, and the new password to store (empty if unchanged)."""
        url = Url.parse(self.broker_field.text())
        user = self.user_field.text().strip() or url.user
        address = url.text and url.require_scheme(("mqtts", "mqtt")).replace_login(user).text
        fields = {
            "broker": address,
            "ca_file": self.certificate_field.get_path(),
            "site": self.site_field.text().strip(),
        }
        password = self.password_field.text() or url.password or self._url_password
        return FleetSettings.model_validate(dict(self._original_settings) | fields), password

    def _create_test_task(self) -> Callable[[], None]:
        from lightanomaly.fleet.transport import check_broker_connection

        fleet, password = self.read_settings()
        if password:
            url = Url.parse(fleet.broker)
            fleet = fleet.model_copy(update={"broker": url.replace_login(url.user, password).text})
        return lambda: check_broker_connection(fleet)
