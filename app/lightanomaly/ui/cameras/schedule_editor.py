"""Editor for a weekly arming schedule."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta

from PySide6.QtCore import QRectF, Qt, QTime, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QRadioButton, QScrollArea, QTimeEdit, QToolButton, QWidget

from lightanomaly.settings.schema import DAYS, ScheduleInterval, is_scheduled
from lightanomaly.ui.theme import create_font, get_color
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_hbox,
    create_icon_button,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.text import Label
from lightanomaly.utils.errors import UserError

_REFERENCE_MONDAY = datetime(2024, 1, 1)
_SLOTS_PER_DAY = 96
"""The preview has a resolution of 15 minutes."""
_DEFAULT_INTERVAL = ScheduleInterval(start=time(18), end=time(7))


class _WeekPreview(QWidget):
    """Chart of the armed times of the week."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(7 * 17 + 22)
        self.schedule: Sequence[ScheduleInterval] | None = ()
        """Empty means always armed, and None never."""

    def paintEvent(self, event: QPaintEvent) -> None:
        left, slot_width_px = 40, (self.width() - 56) / _SLOTS_PER_DAY
        with QPainter(self) as painter:
            painter.setFont(create_font(11))
            painter.setPen(get_color("muted"))
            for hour in range(0, 25, 3):
                label = QRectF(left + hour / 24 * _SLOTS_PER_DAY * slot_width_px - 20, 0, 40, 18)
                painter.drawText(label, Qt.AlignmentFlag.AlignCenter, f"{hour:02}:00")
            for day_index, day in enumerate(DAYS):
                top = 22 + 17 * day_index
                painter.drawText(QRectF(0, top, left, 14), Qt.AlignmentFlag.AlignVCenter, day.capitalize())
                painter.fillRect(QRectF(left, top + 6, _SLOTS_PER_DAY * slot_width_px, 2), get_color("edge"))
                for index in range(_SLOTS_PER_DAY):
                    slot_time = _REFERENCE_MONDAY + timedelta(days=day_index + (index + 0.5) / _SLOTS_PER_DAY)
                    if self.schedule is not None and is_scheduled(self.schedule, slot_time):
                        painter.fillRect(
                            QRectF(left + index * slot_width_px, top, slot_width_px + 1, 14),
                            get_color("accent_fill"),
                        )


class ScheduleIntervalRow(QWidget):
    """Edits the days, start time and end time of one schedule interval."""

    edited = Signal()

    def __init__(self, interval: ScheduleInterval) -> None:
        super().__init__()
        self.day_buttons = {day: QToolButton() for day in DAYS}
        for day, day_button in self.day_buttons.items():
            day_button.setText(day.capitalize())
            day_button.setCheckable(True)
            day_button.setChecked(day in interval.days)
            day_button.setProperty("role", "day")
            day_button.setFixedWidth(48)
            day_button.toggled.connect(self.edited)
        self.start_edit, self.end_edit = (
            QTimeEdit(QTime(boundary_time.hour, boundary_time.minute))
            for boundary_time in (interval.start, interval.end)
        )
        for time_edit in (self.start_edit, self.end_edit):
            time_edit.setDisplayFormat("HH:mm")
            time_edit.setWrapping(True)
            time_edit.timeChanged.connect(self.edited)
        self.remove_button = create_icon_button("delete", "Remove this time")
        times = (Label("from", "muted"), self.start_edit, Label("to", "muted"), self.end_edit)
        self.setLayout(
            create_hbox(
                create_hbox(*self.day_buttons.values(), spacing=3), 6, *times, self.remove_button, None
            )
        )

    def read_interval(self) -> ScheduleInterval | None:
        """Return the interval, or None if no day is selected."""
        days = tuple(day for day, day_button in self.day_buttons.items() if day_button.isChecked())
        start, end = (
            time(time_edit.time().hour(), time_edit.time().minute())
            for time_edit in (self.start_edit, self.end_edit)
        )
        return ScheduleInterval(days=days, start=start, end=end) if days else None


class ScheduleEditor(QWidget):
    """Edits a list of schedule intervals, with a preview of the week."""

    def __init__(self, schedule: Sequence[ScheduleInterval], action_text: str = "Raise alarms") -> None:
        super().__init__()
        self.always_button = QRadioButton("Always")
        self.scheduled_button = QRadioButton("Only at these times")
        (self.scheduled_button if schedule else self.always_button).setChecked(True)
        self.rows: list[ScheduleIntervalRow] = []
        self._week_preview = _WeekPreview()
        self._rows_layout = create_vbox(spacing=6)
        self.add_button = create_button("Add a time", lambda: self._add_row(_DEFAULT_INTERVAL), "add")
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setWidget(
            wrap_in_widget(create_vbox(self._rows_layout, create_hbox(self.add_button, None), None))
        )
        for interval in schedule or (_DEFAULT_INTERVAL,):
            self._add_row(interval)
        self.scheduled_button.toggled.connect(self._update_preview)
        note = Label(
            "Local time. A time that ends before it starts runs on into the next day.", "muted", wrap=True
        )
        mode_layout = create_hbox(
            Label(action_text), self.always_button, self.scheduled_button, None, spacing=18
        )
        self.setLayout(
            create_vbox(
                mode_layout,
                self._week_preview,
                self._scroll_area,
                note,
                spacing=12,
                stretch_item=self._scroll_area,
            )
        )

    def read_schedule(self) -> tuple[ScheduleInterval, ...]:
        """Return the intervals; empty means always armed. Raises UserError if no day is selected."""
        intervals = self._read_intervals()
        if intervals is None:
            raise UserError("The schedule has no day in it: choose a day, or Always")
        return intervals

    def _read_intervals(self) -> tuple[ScheduleInterval, ...] | None:
        return (
            ()
            if self.always_button.isChecked()
            else tuple(filter(None, (r.read_interval() for r in self.rows))) or None
        )

    def _add_row(self, interval: ScheduleInterval) -> None:
        interval_row = ScheduleIntervalRow(interval)
        interval_row.edited.connect(self._update_preview)
        interval_row.remove_button.clicked.connect(lambda: self._remove_row(interval_row))
        self.rows.append(interval_row)
        self._rows_layout.addWidget(interval_row)
        self._update_preview()

    def _remove_row(self, interval_row: ScheduleIntervalRow) -> None:
        self.rows.remove(interval_row)
        interval_row.deleteLater()
        self._update_preview()

    def _update_preview(self) -> None:
        self._scroll_area.setEnabled(self.scheduled_button.isChecked())
        self._week_preview.schedule = self._read_intervals()
        self._week_preview.update()
