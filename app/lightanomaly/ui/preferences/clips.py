"""The Clips tab of the preferences: the length of clips, their folder and its disk usage."""

import tempfile
from pathlib import Path

from PySide6.QtWidgets import QProgressBar, QWidget

from lightanomaly.incidents.clip_storage import ClipStorage, StorageUsage
from lightanomaly.settings import paths
from lightanomaly.settings.schema import ClipSettings
from lightanomaly.ui.widgets.controls import (
    UnitSpinBox,
    create_button,
    create_form,
    create_hbox,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.dialogs import choose_directory
from lightanomaly.ui.widgets.text import Label, format_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError

_DIRECTORY_HELP_TEXT = (
    "Existing clips are moved to the folder that you choose. While its disk is missing or full, a fault "
    "says so, and new clips stay on this computer until they can be moved."
)


class ClipsTab(QWidget):
    """Edits `ClipSettings`."""

    def __init__(self, settings: ClipSettings) -> None:
        super().__init__()
        self.before_spin_box = UnitSpinBox(settings.before_s, 0, 60, "s")
        self.after_spin_box = UnitSpinBox(settings.after_s, 0, 120, "s")
        self.directory_field = create_text_field(settings.directory, "With the other data")
        choose_button = create_button("Choose…", self._choose_directory)
        self.usage_bar = QProgressBar(textVisible=False, maximum=1000, value=0)
        self.usage_bar.setFixedHeight(8)
        self.usage_label = Label("Measuring…", wrap=True)
        fields = create_form(
            ("Before an alarm", self.before_spin_box),
            ("After an alarm", self.after_spin_box),
            ("Clip folder", create_hbox(self.directory_field, choose_button)),
            ("", Label(_DIRECTORY_HELP_TEXT, "muted", wrap=True)),
        )
        self.setLayout(
            create_vbox(fields, 12, Label("Disk", "section"), self.usage_bar, self.usage_label, None)
        )
        run_in_background(self, _measure_usage, self._show_usage, self.usage_label.setText)

    def read_settings(self) -> ClipSettings:
        """Return the entered settings. Raises ValidationError."""
        return ClipSettings(
            before_s=self.before_spin_box.get_stored_value(),
            after_s=self.after_spin_box.get_stored_value(),
            directory=self.directory_field.text().strip(),
        )

    def _choose_directory(self) -> None:
        choose_directory(self, "The folder for clips", lambda path: self.directory_field.setText(str(path)))

    def _show_usage(self, usage: StorageUsage) -> None:
        self.usage_bar.setValue(round(1000 * (1 - usage.free_bytes / max(1, usage.total_bytes))))
        text = (
            f"{usage.clip_bytes / 1e9:,.2f} GB in {format_count(usage.clip_count, 'clip')}. "
            f"{usage.free_bytes / 1e9:,.1f} GB of {usage.total_bytes / 1e9:,.1f} GB are free."
        )
        if usage.unmoved_count:
            text += f" Still to be moved: {format_count(usage.unmoved_count, 'clip')}."
        self.usage_label.setText(text)


def validate_clip_directory(directory: str) -> None:
    """Raise UserError unless a file can be created in `directory`. An empty one is the default."""
    try:
        if directory:
            tempfile.TemporaryFile(dir=Path(directory).expanduser()).close()
    except OSError as error:
        raise UserError(f"Cannot keep clips in {directory}: {error.strerror}") from None


def _measure_usage() -> StorageUsage:
    storage = ClipStorage(paths.get_data_directory())
    if error_message := storage.describe_missing_disk():
        raise UserError(error_message)
    return storage.measure_usage()
