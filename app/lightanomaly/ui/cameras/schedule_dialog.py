"""The dialog that edits one alarm type's schedule, and the summary of a schedule."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from lightanomaly.settings.schema import DAYS, Schedule, ScheduleInterval
from lightanomaly.ui.cameras.schedule_editor import ScheduleEditor
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button, create_checkbox, create_hbox, create_vbox
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.kinds import format_kind


def format_schedule(schedule: Schedule) -> str:
    """Return a short summary of `schedule`, such as `Mon–Fri 18:00–07:00`."""
    if not schedule:
        return "Always"
    return _format_interval(schedule[0]) + (f" +{len(schedule) - 1}" if schedule[1:] else "")


def _format_interval(interval: ScheduleInterval) -> str:
    days = [day for day in DAYS if day in interval.days]
    if len(days) == len(DAYS):
        days_text = "Daily"
    elif len(days) <= 2:
        days_text = ", ".join(days).title()
    elif DAYS.index(days[-1]) - DAYS.index(days[0]) == len(days) - 1:
        days_text = f"{days[0]}–{days[-1]}".title()
    else:
        days_text = f"{len(days)} days"
    return f"{days_text} {interval.start:%H:%M}–{interval.end:%H:%M}"


class ScheduleDialog(QDialog):
    """Edits the schedule of `kind`. It saves nothing."""

    schedule_chosen = Signal(object, bool)
    """The schedule, and whether it is for every kind."""

    def __init__(self, kind: str, schedule: Schedule, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Hours of {format_kind(kind)} alarms")
        self.editor, self.banner = ScheduleEditor(schedule), Banner()
        self.all_kinds_checkbox = create_checkbox("Use for every alarm type of this camera, falls too", False)
        self.ok_button = create_button("OK", role="primary")
        button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel, self)
        button_box.addButton(self.ok_button, QDialogButtonBox.ButtonRole.AcceptRole)
        self.ok_button.setDefault(True)
        button_box.accepted.connect(self._accept_schedule)
        button_box.rejected.connect(self.reject)
        footer = create_hbox(self.all_kinds_checkbox, button_box)
        self.setLayout(create_vbox(self.editor, self.banner, footer, margin=14, stretch_item=self.editor))
        self.resize(760, 440)

    def _accept_schedule(self) -> None:
        try:
            schedule = self.editor.read_schedule()
        except UserError as error:
            self.banner.show_error(str(error))
        else:
            self.schedule_chosen.emit(schedule, self.all_kinds_checkbox.isChecked())
            self.accept()
