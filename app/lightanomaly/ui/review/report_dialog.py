"""Shift report dialog, and helpers for date and time fields."""

from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QDateTime, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDateTimeEdit, QDialog, QWidget
from shiboken6 import isValid

from lightanomaly.incidents.audit import EXPORTED
from lightanomaly.ui.review.service import ReviewService
from lightanomaly.ui.widgets.banner import Banner, MessageLevel
from lightanomaly.ui.widgets.controls import create_button, create_form, create_hbox, create_vbox
from lightanomaly.ui.widgets.dialogs import choose_save_path
from lightanomaly.ui.widgets.text import Label
from lightanomaly.ui.workers import run_in_background

_DESCRIPTION = (
    "Genuine incidents, deletions, gaps and handovers. Then, for each live camera and scanned recording: the "
    "minutes analysed, every incident with its snapshot, time to acknowledge, and false alarms an hour."
)


def create_datetime_field(timestamp: float, should_show_seconds: bool = False) -> QDateTimeEdit:
    """Return a local date and time editor set to the Unix `timestamp`."""
    field = QDateTimeEdit()
    field.setDisplayFormat("yyyy-MM-dd HH:mm" + ":ss" * should_show_seconds)
    field.setMinimumDateTime(QDateTime.fromSecsSinceEpoch(10**9))
    _set_timestamp(field, timestamp if should_show_seconds else timestamp // 60 * 60)
    return field


def _set_timestamp(field: QDateTimeEdit, timestamp: float) -> None:
    field.setDateTime(QDateTime.fromSecsSinceEpoch(int(timestamp)))


def read_datetime_field(field: QDateTimeEdit) -> datetime:
    """Commit any typed text, and return the value of `field` as an aware datetime."""
    field.interpretText()
    return datetime.fromtimestamp(field.dateTime().toSecsSinceEpoch()).astimezone()


class ReportDialog(QDialog):
    """Asks for the period and output path, and writes the PDF in the background, even after it is closed."""

    def __init__(
        self, service: ReviewService, parent: QWidget, interval: tuple[float, float] | None = None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Shift report")
        self._service = service
        self.report_path: Path | None = None
        now = datetime.now().timestamp()
        start, end = interval or (now - 12 * 3600, now)
        self.since_field, self.until_field = create_datetime_field(start), create_datetime_field(end + 59)
        self.banner = Banner()
        self._open_button = self.banner.add_button(
            "Open", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.report_path)))
        )
        self.save_button = create_button("Save as PDF…", self._choose_output_path, "export", "primary")
        self.save_button.setDefault(True)
        header = Label("Shift report", "heading"), Label(_DESCRIPTION, "muted", wrap=True), 4
        fields = create_form(("From", self.since_field), ("To", self.until_field))
        buttons = create_hbox(None, create_button("Close", self.reject), self.save_button)
        self.setLayout(create_vbox(*header, fields, self.banner, None, buttons, spacing=10, margin=18))
        self.resize(500, 310)

    def _choose_output_path(self) -> None:
        if read_datetime_field(self.until_field) <= read_datetime_field(self.since_field):
            self._show_message("The shift must end after it starts", "error")
        else:
            name = f"shift-report-{read_datetime_field(self.since_field):%Y%m%d-%H%M}.pdf"
            choose_save_path(self, "Save the shift report", name, self._write_in_background)

    def _write_in_background(self, output_path: Path) -> None:
        context, library = self._service.context, self._service.library
        period = read_datetime_field(self.since_field), read_datetime_field(self.until_field)

        def write_pdf() -> None:
            from lightanomaly.export.shift_report import write_shift_report

            write_shift_report(
                output_path,
                period,
                context.settings.current,
                context.local_engine.history,
                library,
                context.engine,
            )
            context.access.record_action(EXPORTED, "a shift report", str(output_path))

        def on_written(_: object) -> None:
            if isValid(self):
                self.report_path = output_path
                self._show_message(f"Saved as {output_path.name}", "good")

        self._show_message("Writing the report…", "info")
        run_in_background(self._service, write_pdf, on_written, self._on_failed)

    def _on_failed(self, error_message: str) -> None:
        if isValid(self):
            self._show_message(error_message, "error")
        else:
            self._service.context.show_error(error_message)

    def _show_message(self, text: str, level: MessageLevel) -> None:
        self.save_button.setEnabled(level != "info")
        self._open_button.setVisible(level == "good")
        self.banner.show_message(text, level)
