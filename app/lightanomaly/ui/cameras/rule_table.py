"""The table of a camera's rules, with one row for each alarm type."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QGridLayout, QMenu, QWidget

from lightanomaly.live.api.commands import Command
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.settings.schema import DetectionSettings, Schedule
from lightanomaly.ui.cameras.schedule_dialog import ScheduleDialog, format_schedule
from lightanomaly.ui.cameras.snooze_menu import add_snooze_actions
from lightanomaly.ui.formatting import format_minutes
from lightanomaly.ui.widgets.controls import (
    SensitivityComboBox,
    UnitSpinBox,
    create_button,
    create_checkbox,
    create_hbox,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.dialogs import open_dialog
from lightanomaly.ui.widgets.text import Label, format_count, set_accessible_description
from lightanomaly.vision.event_counts import AlarmCounts
from lightanomaly.vision.kinds import (
    LOITERING,
    PERSON_DOWN,
    PERSON_DOWN_RANGE_S,
    RULE_KINDS,
    Sensitivity,
    format_kind,
    get_kind_spec,
)
from lightanomaly.vision.priority import PRIORITIES, get_default_priority
from lightanomaly.vision.zones import Zone

_HEADINGS = ("Sensitivity", "Last 24 h", "Priority", "Hours", "Ignore zones", "Snooze")
_LIVE_ONLY_HEADINGS = ("Last 24 h", "Hours", "Snooze")


class RuleRow:
    """The controls of one kind. `cells` has one widget for each of `_HEADINGS`."""

    def __init__(self, kind: str, camera: CameraSnapshot) -> None:
        self.kind, name = kind, format_kind(kind)
        self.schedule = camera.watch.get_schedule(kind, camera.schedule)
        self.alarm_counts: dict[Sensitivity, int] = {}
        is_enabled = kind not in camera.watch.kinds_off and (
            kind not in RULE_KINDS or kind in camera.watch.kinds
        )
        self.checkbox = create_checkbox(name, is_enabled)
        self.sensitivity_combo_box = SensitivityComboBox()
        self.sensitivity_combo_box.set_level(camera.watch.get_sensitivity(kind))
        self.count_label = Label(role="muted")
        self.priority_combo_box = QComboBox()
        self.priority_combo_box.addItems([priority.capitalize() for priority in PRIORITIES])
        self.priority_combo_box.setCurrentIndex(PRIORITIES.index(camera.watch.get_priority(kind)))
        self.schedule_button, self.zones_button, self.snooze_button = (create_button("") for _ in range(3))
        self.cells: tuple[QWidget, ...] = (
            self.sensitivity_combo_box,
            self.count_label,
            self.priority_combo_box,
            self.schedule_button,
            self.zones_button,
            self.snooze_button,
        )
        for cell, description in (
            (
                self.sensitivity_combo_box,
                f"Sensitivity of {name}: higher catches more, and raises more false alarms",
            ),
            (self.priority_combo_box, f"Priority of {name} in the alarm list"),
            (self.schedule_button, f"Hours in which {name} raises alarms"),
            (self.zones_button, f"Draw a zone in which {name} is ignored"),
            (self.snooze_button, f"Snooze {name} now"),
        ):
            set_accessible_description(cell, description)
        self._is_armable = False
        self.checkbox.toggled.connect(lambda: self.update_controls())
        self.sensitivity_combo_box.currentIndexChanged.connect(lambda: self.update_controls())
        self.show_snooze(camera)

    def apply_rule(self, settings: DetectionSettings, camera_schedule: Schedule) -> DetectionSettings:
        """Return `settings` with this row's edits. A value equal to its default is inherited again."""
        kind, level = self.kind, self.sensitivity_combo_box.level
        priority = PRIORITIES[self.priority_combo_box.currentIndex()]
        values = {
            "sensitivity": (level, settings.get_sensitivity(kind), settings.sensitivity),
            "priority": (priority, settings.get_priority(kind), get_default_priority(kind)),
            "schedule": (self.schedule, settings.get_schedule(kind, camera_schedule), camera_schedule),
        }
        edits = {
            key: None if new == default else new for key, (new, old, default) in values.items() if new != old
        }
        return settings.replace_rule(kind, **edits)

    def show_snooze(self, camera: CameraSnapshot) -> None:
        """Show the remaining snooze time. Only a kind that is enabled in the engine can be snoozed."""
        remaining_s = max(camera.snoozed_s, camera.kind_snoozed_s.get(self.kind, 0.0))
        self.snooze_button.setText(f"{format_minutes(remaining_s)} left" if remaining_s else "Snooze…")
        self._is_armable = self.kind in camera.kind_duty
        self.update_controls()

    def update_controls(self) -> None:
        """Refresh the schedule summary and the alarm count, and enable the controls of an enabled kind."""
        is_enabled = self.checkbox.isChecked()
        for cell in self.cells:
            cell.setEnabled(is_enabled and (self._is_armable or cell is not self.snooze_button))
        self.schedule_button.setText(format_schedule(self.schedule))
        count = self.alarm_counts.get(self.sensitivity_combo_box.level) if is_enabled else None
        self.count_label.setText("" if count is None else format_count(count, "alarm"))


class RuleTable(QWidget):
    """Edits the switch, sensitivity, priority and schedule of each kind. A snooze takes effect at once."""

    ignore_zone_requested = Signal(str)
    """The kind for which the user wants to draw an ignore zone."""

    def __init__(self, camera: CameraSnapshot, send_command: Callable[[Command], object]) -> None:
        super().__init__()
        self._initial_camera = self._camera = camera
        self._send_command = send_command
        model_kinds = [
            kind for kind in (*camera.thresholds, *camera.watch.kinds_off) if kind not in RULE_KINDS
        ]
        model_kinds.sort(key=lambda kind: (-PRIORITIES.index(get_default_priority(kind)), kind))
        self.rows = {kind: RuleRow(kind, camera) for kind in (*model_kinds, *RULE_KINDS)}
        self.loiter_spin_box = UnitSpinBox(camera.watch.loiter_s, 1, 86_400, "s")
        self.person_down_spin_box = UnitSpinBox(camera.watch.person_down_s, *PERSON_DOWN_RANGE_S, "s")
        self._duration_spin_boxes = {LOITERING: self.loiter_spin_box, PERSON_DOWN: self.person_down_spin_box}
        for spin_box in self._duration_spin_boxes.values():
            spin_box.setFixedWidth(96)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(14)
        grid.setColumnStretch(0, 1)
        grid.addWidget(Label("Alarm type", "section"), 0, 0)
        for row_index, row in enumerate(self.rows.values(), 1):
            grid.addWidget(self._create_name_cell(row), row_index, 0)
            self._connect_row(row)
        for index, (heading, width_px) in enumerate(
            zip(_HEADINGS, (104, 78, 104, 170, 92, 100), strict=True)
        ):
            is_hidden = (camera.playback and heading in _LIVE_ONLY_HEADINGS) or (
                camera.node and heading == "Last 24 h"
            )
            cells = [Label(heading, "section"), *(row.cells[index] for row in self.rows.values())]
            for row_index, cell in enumerate(cells):
                grid.addWidget(cell, row_index, index + 1)
                cell.setMinimumWidth(width_px)
                cell.setHidden(bool(is_hidden))
        self.show_zones(camera.watch.zones)

    def read_settings(self, zones: tuple[Zone, ...]) -> DetectionSettings:
        """Return the detection settings in the table, with the given `zones`."""
        is_checked = {kind: row.checkbox.isChecked() for kind, row in self.rows.items()}
        settings = self._initial_camera.watch.model_copy(
            update={
                "kinds": tuple(kind for kind in RULE_KINDS if is_checked[kind]),
                "kinds_off": tuple(
                    kind for kind in self.rows if not is_checked[kind] and kind not in RULE_KINDS
                ),
                "loiter_s": self.loiter_spin_box.get_stored_value(),
                "person_down_s": self.person_down_spin_box.get_stored_value(),
                "zones": zones,
            }
        )
        for row in self.rows.values():
            settings = row.apply_rule(settings, self._initial_camera.schedule)
        return settings

    def show_camera(self, camera: CameraSnapshot) -> None:
        """Update the snooze column from the latest snapshot."""
        self._camera = camera
        for row in self.rows.values():
            row.show_snooze(camera)

    def show_zones(self, zones: Sequence[Zone]) -> None:
        """Show how many of `zones` ignore each kind."""
        for kind, row in self.rows.items():
            zone_count = sum(zone.is_ignoring_kind(kind) for zone in zones)
            row.zones_button.setText(format_count(zone_count, "zone") if zone_count else "None")

    def show_alarm_counts(self, counts: AlarmCounts) -> None:
        """Show, in each row, the count at the selected sensitivity."""
        for kind, row in self.rows.items():
            row.alarm_counts = counts.get(kind, {})
            row.update_controls()

    def _create_name_cell(self, row: RuleRow) -> QWidget:
        spec = get_kind_spec(row.kind)
        text_layout = create_vbox(
            row.checkbox, create_hbox(24, Label(spec.description, "muted"), spacing=0), spacing=0
        )
        layout = create_hbox(text_layout, None)
        if spin_box := self._duration_spin_boxes.get(row.kind):
            layout.insertWidget(1, spin_box, alignment=Qt.AlignmentFlag.AlignVCenter)
        return wrap_in_widget(layout)

    def _connect_row(self, row: RuleRow) -> None:
        row.schedule_button.clicked.connect(lambda: self._edit_schedule(row))
        row.zones_button.clicked.connect(lambda: self.ignore_zone_requested.emit(row.kind))
        menu = QMenu(row.snooze_button)
        menu.aboutToShow.connect(partial(self._populate_snooze_menu, menu, row.kind))
        row.snooze_button.setMenu(menu)

    def _populate_snooze_menu(self, menu: QMenu, kind: str) -> None:
        menu.clear()
        add_snooze_actions(menu, self._camera, kind, self._send_command)

    def _edit_schedule(self, edited_row: RuleRow) -> None:
        def set_schedule(schedule: Schedule, is_for_all_kinds: bool) -> None:
            for row in self.rows.values() if is_for_all_kinds else [edited_row]:
                row.schedule = tuple(schedule)
                row.update_controls()

        dialog = ScheduleDialog(edited_row.kind, edited_row.schedule, self)
        dialog.schedule_chosen.connect(set_schedule)
        open_dialog(dialog)
