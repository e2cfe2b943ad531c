"""The Preferences dialog."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QTabWidget, QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.notifications.urls import delete_url, store_url
from lightanomaly.review.feedback.dataset_writer import FeedbackDataset
from lightanomaly.review.feedback.retention import list_training_copies
from lightanomaly.settings.schema import NotificationSettings, Settings
from lightanomaly.settings.secrets import set_secret
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.preferences.clips import ClipsTab, validate_clip_directory
from lightanomaly.ui.preferences.fleet import FleetTab
from lightanomaly.ui.preferences.notifications import NotificationsTab
from lightanomaly.ui.widgets.controls import (
    UnitSpinBox,
    add_tab,
    create_checkbox,
    create_form,
    create_text_field,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.dialogs import SavingDialog
from lightanomaly.ui.widgets.text import Label, format_count
from lightanomaly.vision.kinds import DEFAULT_KINDS, RULE_KINDS

_RETENTION_HELP_TEXT = (
    "The oldest incidents are deleted first, with their clips. Those that are locked or classified as "
    "genuine are always kept. An unacknowledged alarm is kept too, but the size limit can delete its video."
)
_TRAINING_HELP_TEXT = (
    "Outcomes and marks are copied as clips for retraining. They now use {used_gb:.2f} GB, in {clip_count}. "
    "Clips that you added yourself are never deleted."
)


class PreferencesDialog(SavingDialog):
    """Edits the general, storage, notification and fleet settings."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent, "Preferences", "Save")
        self._context = context
        self._original_settings = settings = context.settings.current
        active_kinds = {kind for camera in context.state.cameras for kind in camera.thresholds}
        model_kinds = [*DEFAULT_KINDS, *sorted(active_kinds - {*DEFAULT_KINDS, *RULE_KINDS})]
        self.tabs = QTabWidget()
        add_tab(self.tabs, "General", self._create_general_tab(settings))
        add_tab(self.tabs, "Storage", self._create_storage_tab(settings))
        self.clips_tab = add_tab(self.tabs, "Clips", ClipsTab(settings.clips))
        self.notifications_tab = add_tab(
            self.tabs, "Notifications", NotificationsTab(settings, model_kinds, self.banner)
        )
        self.fleet_tab = add_tab(self.tabs, "Other machines", FleetTab(settings.fleet, self.banner))
        self.tabs.currentChanged.connect(self.banner.clear_message)
        self.setLayout(
            create_vbox(self.tabs, self.banner, self.button_box, margin=14, stretch_item=self.tabs)
        )
        self.resize(700, 470)

    def create_save_task(self) -> Callable[[], object]:
        """Validate all tabs, and return the task that saves settings and secrets and rejoins the fleet."""
        context, original = self._context, self._original_settings
        context.access.require_permission(Permission.CHANGE_SETTINGS)  # Secrets are stored before settings.
        fleet, password = self.fleet_tab.read_settings()
        destinations = NotificationSettings(
            destinations=tuple(self.notifications_tab.destinations)
        ).destinations
        top_level_fields = {
            "operator": self.operator_field.text().strip(),
            "site_name": self.site_name_field.text().strip(),
            "start_at_login": self.start_at_login_checkbox.isChecked(),
        }
        sections: dict[str, dict[str, Any]] = {
            "alarms": {
                "mute_s": self.mute_spin_box.get_stored_value(),
                "snooze_s": self.snooze_spin_box.get_stored_value(),
                "second_contact_after_s": self.notifications_tab.escalation_spin_box.get_stored_value(),
            },
            "retention": {
                "days": self.retention_days_spin_box.get_stored_value(),
                "max_gb": self.size_limit_spin_box.get_stored_value(),
                "training_days": self.training_days_spin_box.get_stored_value(),
                "training_max_gb": self.training_size_spin_box.get_stored_value(),
            },
            "window": {
                "come_forward": self.enlarge_on_alarm_checkbox.isChecked(),
                "desktop_notifications": self.desktop_notifications_checkbox.isChecked(),
            },
            "clips": dict(clips := self.clips_tab.read_settings()),
            "fleet": dict(fleet),
        }

        def save_settings() -> None:
            from lightanomaly.fleet.transport import PASSWORD_SECRET_NAME

            if clips.directory != original.clips.directory:
                validate_clip_directory(clips.directory)
            sections["notifications"] = {"destinations": tuple(map(store_url, destinations))}
            if password or (original.fleet.broker and not fleet.broker):
                set_secret(PASSWORD_SECRET_NAME, password if fleet.broker else None)
            context.settings.apply_change(
                lambda current: (
                    top_level_fields
                    | {key: dict(getattr(current, key)) | new_fields for key, new_fields in sections.items()}
                )
            )
            for old_destination in original.notifications.destinations:
                if all(old_destination.name != destination.name for destination in destinations):
                    delete_url(old_destination)
            if password or fleet != original.fleet or top_level_fields["operator"] != original.operator:
                context.join_fleet()

        return save_settings

    def _create_general_tab(self, settings: Settings) -> QWidget:
        self.operator_field = create_text_field(settings.operator, "The name of this account")
        self.site_name_field = create_text_field(settings.site_name, "Shown in reports and exports")
        self.mute_spin_box = UnitSpinBox(settings.alarms.mute_s, 1, 480, "min", 60)
        self.snooze_spin_box = UnitSpinBox(settings.alarms.snooze_s, 1, 1440, "min", 60)
        self.start_at_login_checkbox = create_checkbox(
            "Start at login, and watch the armed cameras", settings.start_at_login
        )
        self.enlarge_on_alarm_checkbox = create_checkbox(
            "Enlarge a camera when it alarms", settings.window.come_forward
        )
        self.desktop_notifications_checkbox = create_checkbox(
            "Show desktop notifications", settings.window.desktop_notifications
        )
        fields = create_form(
            ("Site", self.site_name_field),
            ("Your name in the log", self.operator_field),
            ("Mute lasts", self.mute_spin_box),
            ("Snooze lasts", self.snooze_spin_box),
        )
        fields.setRowVisible(self.operator_field, not self._context.access.accounts.has_accounts)
        return wrap_in_widget(
            create_vbox(
                fields,
                8,
                self.start_at_login_checkbox,
                self.enlarge_on_alarm_checkbox,
                self.desktop_notifications_checkbox,
                None,
            )
        )

    def _create_storage_tab(self, settings: Settings) -> QWidget:
        self.retention_days_spin_box = UnitSpinBox(settings.retention.days, 1, 36_500, "days")
        self.size_limit_spin_box = UnitSpinBox(settings.retention.max_gb, 1, 1_000_000, "GB")
        fields = create_form(
            ("Keep incidents for", self.retention_days_spin_box), ("Use at most", self.size_limit_spin_box)
        )
        self.training_days_spin_box = UnitSpinBox(settings.retention.training_days, 1, 36_500, "days")
        self.training_size_spin_box = UnitSpinBox(settings.retention.training_max_gb, 1, 1_000_000, "GB")
        sizes = [size for _, size, _ in list_training_copies(FeedbackDataset())]
        training_text = _TRAINING_HELP_TEXT.format(
            used_gb=sum(sizes) / 1e9, clip_count=format_count(len(sizes), "clip")
        )
        fields.addRow(incident_help := Label(_RETENTION_HELP_TEXT, "muted", wrap=True))
        incident_help.setContentsMargins(0, 0, 0, 16)
        fields.addRow("Keep training copies for", self.training_days_spin_box)
        fields.addRow("Use at most", self.training_size_spin_box)
        fields.addRow(Label(training_text, "muted", wrap=True))
        return wrap_in_widget(create_vbox(fields, None))
