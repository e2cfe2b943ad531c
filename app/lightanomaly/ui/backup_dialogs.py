"""The dialogs of File > Back up and File > Restore."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

from PySide6.QtWidgets import QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.backup.archive_reader import open_backup
from lightanomaly.backup.create import create_backup
from lightanomaly.backup.passwords import MIN_PASSPHRASE_LENGTH
from lightanomaly.backup.restore import StagedRestore
from lightanomaly.incidents.audit import EXPORTED
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.controls import create_form, create_text_field, create_vbox
from lightanomaly.ui.widgets.dialogs import SavingDialog, choose_files, choose_save_path, open_dialog
from lightanomaly.ui.widgets.text import Label
from lightanomaly.ui.workers import is_cancelled
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.metadata import to_display_text

_DIALOG_WIDTH_PX = 520


def start_backup(context: AppContext, parent: QWidget) -> None:
    """Ask for a file name, then open the backup dialog."""
    name = f"lightanomaly-{date.today():%Y-%m-%d}.zip"
    choose_save_path(parent, "Back up", name, lambda path: open_dialog(BackupDialog(context, parent, path)))


def start_restore(context: AppContext, parent: QWidget, on_staged: Callable[[StagedRestore], object]) -> None:
    """Ask for a backup, then open the restore dialog. `on_staged` must stop the engine and apply it."""

    def open_restore_dialog(selected_paths: list[Path]) -> None:
        try:
            open_dialog(RestoreDialog(context, parent, selected_paths[0], on_staged))
        except UserError as error:
            context.show_error(str(error))

    choose_files(parent, "Restore", "Backups (*.zip);;All files (*)", open_restore_dialog)


class BackupDialog(SavingDialog):
    """Asks for an optional passphrase, and writes the backup while cameras run."""

    def __init__(self, context: AppContext, parent: QWidget, path: Path) -> None:
        super().__init__(parent, "Back up", "Back up")
        self._path, self._notes = path, list[str]()
        self._access, self._is_closed = context.access, False
        hint = f"Optional; at least {MIN_PASSPHRASE_LENGTH} characters"
        self.passphrase_field = create_text_field("", hint, is_password=True)
        self.repeat_field = create_text_field(is_password=True)
        introduction = (
            f"Settings, incidents, clips, scans and models go into {path.name}. Cameras keep running."
        )
        help_text = (
            "With a passphrase, passwords are included, encrypted. Without one, they are left out. "
            "Video is not encrypted, so keep the file safe."
        )
        fields = create_form(("Passphrase", self.passphrase_field), ("Repeat it", self.repeat_field))
        labels = Label(introduction, wrap=True), Label(help_text, "muted", wrap=True)
        self.setLayout(
            create_vbox(labels[0], fields, labels[1], self.banner, self.button_box, spacing=12, margin=18)
        )
        self.setMinimumWidth(_DIALOG_WIDTH_PX)
        self.accepted.connect(
            lambda: context.show_message(
                " ".join([f"Backed up to {path}.", *self._notes]), "info" if self._notes else "good"
            )
        )
        self.rejected.connect(lambda: setattr(self, "_is_closed", True))

    def create_save_task(self) -> Callable[[], object]:
        """Return the task that writes the backup. Closing the dialog cancels it."""
        if (passphrase := self.passphrase_field.text()) != self.repeat_field.text():
            raise UserError("The two passphrases differ")
        actor = self._access.require_permission(Permission.BACK_UP).name
        self.banner.show_message("Writing the backup…", "info")

        def write_and_log() -> None:
            # `actor` is resolved first, because a supervisor's session can expire during a long backup.
            self._notes = create_backup(
                self._path, passphrase or None, lambda: self._is_closed or is_cancelled()
            )
            self._access.write_log(actor, EXPORTED, "a backup", to_display_text(str(self._path)))

        return write_and_log


class RestoreDialog(SavingDialog):
    """Confirms the replacement of this machine's state, and stages the backup while cameras run."""

    def __init__(
        self, context: AppContext, parent: QWidget, path: Path, on_staged: Callable[[StagedRestore], object]
    ) -> None:
        with open_backup(path) as reader:
            manifest = reader.manifest
        super().__init__(parent, "Restore", "Replace and restart")
        self._path, self._staged = path, list[StagedRestore]()
        self._access = context.access
        self.save_button.setProperty("role", "danger")
        self.save_button.style().polish(self.save_button)
        self.passphrase_field = create_text_field("", "Leave empty to enter the passwords again", True)
        question = (
            "Replace this computer's settings, incidents and models with the backup of "
            f"{manifest.created_at.astimezone():%d %b %Y, %H:%M}?"
        )
        help_text = (
            "The present state is set aside, not deleted. No camera is watched for the few seconds that "
            "LightAnomaly takes to restart."
        )
        fields = create_form(("Passphrase", self.passphrase_field))
        labels = Label(question, wrap=True), Label(help_text, "muted", wrap=True)
        self.setLayout(create_vbox(*labels, fields, self.banner, self.button_box, spacing=12, margin=18))
        fields.setRowVisible(0, bool(manifest.encrypted_secrets))
        self.setMinimumWidth(_DIALOG_WIDTH_PX)
        self.accepted.connect(lambda: on_staged(self._staged.pop()))

    def create_save_task(self) -> Callable[[], object]:
        """Return the task that verifies and extracts the backup."""
        passphrase = self.passphrase_field.text() or None
        actor = self._access.require_permission(Permission.BACK_UP).name
        self.banner.show_message("Checking the backup…", "info")
        return lambda: self._staged.append(StagedRestore(self._path, passphrase, actor))
