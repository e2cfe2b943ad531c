"""Dialogs that export an event, an incident, a marked range or an event list."""

from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtCore import QStandardPaths, QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QDialog, QProgressBar, QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.export import event_lists, ranges
from lightanomaly.export.clips import DEFAULT_MARGIN_S, ExportDetails, ExportRange, export_clip
from lightanomaly.incidents.audit import EXPORTED
from lightanomaly.incidents.models import Incident
from lightanomaly.review.event_list import EventListItem
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.library import Library
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.review.event_list_view import format_item_time, format_item_title
from lightanomaly.ui.widgets.banner import Banner, MessageLevel
from lightanomaly.ui.widgets.controls import (
    UnitSpinBox,
    create_button,
    create_checkbox,
    create_form,
    create_hbox,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.dialogs import choose_directory, choose_save_path, open_dialog
from lightanomaly.ui.widgets.text import ElidedLabel, Label, format_count
from lightanomaly.ui.workers import BackgroundWorker, is_cancelled, run_in_background

_DESCRIPTION = (
    "A new folder gets the original video with its sound, stills, and a cover sheet with SHA-256 hashes. "
    "Where there is a privacy mask, it gets a masked copy instead."
)


class ExportDialog(QDialog):
    """Asks for the output directory and options, and runs the export in the background."""

    last_directory = ""

    def __init__(
        self,
        context: AppContext,
        parent: QWidget,
        title: str,
        build_range: Callable[[float], ExportRange],
        has_margins: bool,
    ) -> None:
        """Build the dialog.

        Args:
            context: Gives the operator and the site.
            parent: Parent widget.
            title: Heading that describes what is exported.
            build_range: Called on a worker thread with the margin in seconds to add on each side.
            has_margins: Whether the user can set that margin.
        """
        super().__init__(parent)
        self.setWindowTitle("Export")
        self._context, self._title, self._build_range = context, title, build_range
        self._worker: BackgroundWorker | None = None
        self._progress_fraction = 0.0
        self.exported_directory: Path | None = None
        documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
        self.directory_field = create_text_field(
            self.last_directory or str(Path(documents, "LightAnomaly exports"))
        )
        self.margin_field = UnitSpinBox(DEFAULT_MARGIN_S, 0, 3600, "s")
        self.case_field = create_text_field(placeholder="Optional")
        self.case_field.setMaxLength(200)
        self.timestamp_checkbox = create_checkbox("Add a copy with only the time drawn on", True)
        self.annotate_checkbox = QCheckBox("Add a copy with the time, and the model's box and score")
        self.banner, self.progress_bar = Banner(), QProgressBar(textVisible=False, maximum=1000)
        self.banner_button = self.banner.add_button("Show", self._open_exported_directory)
        self.export_button = create_button(
            "Export",
            lambda: context.run_with_permission(Permission.EXPORT, self._start_export),
            "export",
            "primary",
        )
        self.export_button.setDefault(True)
        self.close_button = create_button("Cancel", self.reject)
        browse_button = create_button(
            "Choose…",
            lambda: choose_directory(self, "Export into", lambda p: self.directory_field.setText(str(p))),
        )
        fields = create_form(
            ("Case number", self.case_field),
            ("Into", create_hbox(self.directory_field, browse_button)),
            *([("Before and after", self.margin_field)] if has_margins else []),
            ("", self.timestamp_checkbox),
            ("", self.annotate_checkbox),
        )
        header = ElidedLabel(title, "heading"), Label(_DESCRIPTION, "muted", wrap=True), 4
        buttons = create_hbox(None, self.close_button, self.export_button)
        self.setLayout(
            create_vbox(*header, fields, self.progress_bar, self.banner, None, buttons, spacing=10, margin=18)
        )
        self.progress_bar.setFixedHeight(8)
        self.progress_bar.hide()
        self.resize(600, 400)
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(lambda: self.progress_bar.setValue(round(self._progress_fraction * 1000)))

    def done(self, result: int) -> None:
        """Cancel a running export when the dialog closes."""
        if self._worker:
            self._worker.cancel()
        super().done(result)

    def _start_export(self) -> None:
        output_directory, margin_s = (
            Path(self.directory_field.text().strip()).expanduser(),
            self.margin_field.get_stored_value(),
        )
        should_annotate = self.annotate_checkbox.isChecked()
        should_timestamp, access = self.timestamp_checkbox.isChecked(), self._context.access
        site_name = self._context.settings.current.get_site_name()
        details = ExportDetails(access.operator_name, site_name, self.case_field.text().strip())
        title = self._title
        if not output_directory.is_absolute():
            self._show_result("Enter the full path of a folder", "error")
            return

        def should_continue(fraction: float) -> bool:
            self._progress_fraction = fraction
            return not is_cancelled()

        def export_and_log() -> Path:
            export_range = self._build_range(margin_s)
            directory = export_clip(
                export_range, output_directory, should_annotate, should_continue, should_timestamp, details
            )
            case_text = f"case {details.case_number}, " if details.case_number else ""
            access.record_action(EXPORTED, title, f"{case_text}{directory}")
            return directory

        ExportDialog.last_directory, self._progress_fraction = str(output_directory), 0.0
        self.banner.clear_message()
        self.export_button.setEnabled(False)
        self.progress_bar.show()
        self._timer.start()
        self._worker = run_in_background(
            self,
            export_and_log,
            self._on_exported,
            lambda error_message: self._show_result(error_message, "error"),
        )

    def _on_exported(self, directory: Path) -> None:
        self.exported_directory = directory
        self._show_result(f"Exported as {directory.name}", "good")
        self.close_button.setText("Close")
        self.close_button.setDefault(True)

    def _show_result(self, text: str, level: MessageLevel) -> None:
        self._timer.stop()
        self.progress_bar.hide()
        self.export_button.setEnabled(True)
        self.banner_button.setVisible(level == "good")
        self.banner.show_message(text, level)

    def _open_exported_directory(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.exported_directory)))


def _format_heading(item: EventListItem) -> str:
    return f"{format_item_title(item)}: {item.camera_name}, {format_item_time(item)}"


def export_incident(context: AppContext, parent: QWidget, incident: Incident) -> None:
    """Open the export dialog for the clip of a live incident."""

    def build_range(_: float) -> ExportRange:
        return ranges.build_incident_range(incident, context.engine.get_clip_path(incident.id))

    open_dialog(
        ExportDialog(
            context,
            parent,
            _format_heading(EventListItem.from_event(incident)),
            build_range,
            has_margins=False,
        )
    )


def export_event(context: AppContext, library: Library, parent: QWidget, event: RecordingEvent) -> None:
    """Open the export dialog for a scanned event."""

    def build_range(margin_s: float) -> ExportRange:
        return ranges.build_event_range(library, event, margin_s)

    open_dialog(
        ExportDialog(
            context, parent, _format_heading(EventListItem.from_event(event)), build_range, has_margins=True
        )
    )


def export_event_list(
    context: AppContext, parent: QWidget, suffix: str, get_items: Callable[[], Iterable[EventListItem]]
) -> None:
    """Ask for a path and write an event list in the format of `suffix`. A worker thread calls `get_items`."""
    write_list = {".csv": event_lists.write_csv, ".json": event_lists.write_json}[suffix]

    def on_path_selected(target: Path) -> None:
        def write_and_log() -> int:
            event_count = write_list(target, get_items())
            context.access.record_action(EXPORTED, "a list of events", str(target))
            return event_count

        run_in_background(
            parent,
            write_and_log,
            lambda event_count: context.show_message(
                f"Saved {format_count(event_count, 'event')} in {target}", "good"
            ),
            context.show_error,
        )

    choose_save_path(parent, "Save the list of events", f"events{suffix}", on_path_selected)
