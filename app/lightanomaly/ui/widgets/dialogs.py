"""Non-blocking dialogs. None calls `exec`, so that alarms are always handled by the main event loop."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError
from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QMessageBox, QWidget

from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button
from lightanomaly.ui.widgets.text import escape_mnemonics
from lightanomaly.ui.workers import describe_error, run_in_background
from lightanomaly.utils.errors import UserError

_WINDOW_FRAME_SIZE = QSize(10, 40)
"""Allowance in pixels for window decorations when a dialog is fitted to the screen."""


def open_dialog(dialog: QDialog) -> None:
    """Show `dialog` as window-modal, fitted to the screen, and delete it on close."""
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    if dialog.testAttribute(Qt.WidgetAttribute.WA_Resized):
        dialog.resize(dialog.size().boundedTo(dialog.screen().availableSize() - _WINDOW_FRAME_SIZE))
    dialog.open()


class SavingDialog(QDialog):
    """Dialog that saves on a worker thread, as the keyring may block. On an error it stays open.

    A subclass lays out `banner` and `button_box`, and implements `create_save_task`.
    """

    def __init__(self, parent: QWidget, title: str, action_text: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.banner = Banner()
        self.save_button = create_button(action_text, role="primary")
        self.button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel, self)
        self.button_box.addButton(self.save_button, QDialogButtonBox.ButtonRole.AcceptRole)
        self.save_button.setDefault(True)
        self.button_box.accepted.connect(self._start_save)
        self.button_box.rejected.connect(self.reject)

    def create_save_task(self) -> Callable[[], object]:
        """Read the form on the GUI thread and return the saving function. Both may raise UserError."""
        raise NotImplementedError

    def retry_save(self) -> None:
        """Clear the error, and save again."""
        self.banner.clear_message()
        self.save_button.click()

    def _start_save(self) -> None:
        try:
            task = self.create_save_task()
        except (UserError, ValidationError) as error:
            self._on_save_failed(describe_error(error))
        else:
            self.save_button.setEnabled(False)
            run_in_background(self, task, lambda _: self.accept(), self._on_save_failed)

    def _on_save_failed(self, error_message: str) -> None:
        self.save_button.setEnabled(True)
        self.banner.show_error(error_message)


def _create_message_box(parent: QWidget | None, title: str, text: str) -> QMessageBox:
    message_box = QMessageBox(parent)
    message_box.setWindowTitle(title)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setText(text)
    return message_box


def show_message_box(parent: QWidget | None, title: str, text: str) -> QMessageBox:
    """Show a plain-text message box."""
    message_box = _create_message_box(parent, title, text)
    open_dialog(message_box)
    return message_box


def ask_confirmation(
    parent: QWidget, title: str, question: str, action_text: str, on_confirmed: Callable[[], object]
) -> QMessageBox:
    """Ask to confirm a destructive action. Cancel is the default, so an accidental Enter is harmless."""
    message_box = _create_message_box(parent, title, f"{title}\n\n{question}")  # macOS shows no title bar.
    accept_button = message_box.addButton(escape_mnemonics(action_text), QMessageBox.ButtonRole.AcceptRole)
    accept_button.setProperty("role", "danger")
    message_box.setDefaultButton(message_box.addButton(QMessageBox.StandardButton.Cancel))
    message_box.finished.connect(
        lambda: on_confirmed() if message_box.clickedButton() is accept_button else None
    )
    open_dialog(message_box)
    return message_box


def choose_files(
    parent: QWidget, title: str, filters: str, on_selected: Callable[[list[Path]], object]
) -> QFileDialog:
    """Show an open dialog for existing files. `filters` uses Qt's name filter syntax."""
    dialog = QFileDialog(parent, title, filter=filters)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.filesSelected.connect(lambda names: on_selected([Path(name) for name in names]))
    open_dialog(dialog)
    return dialog


def choose_directory(parent: QWidget, title: str, on_selected: Callable[[Path], object]) -> QFileDialog:
    """Show a dialog that selects a directory."""
    dialog = QFileDialog(parent, title)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.fileSelected.connect(lambda name: on_selected(Path(name)))
    open_dialog(dialog)
    return dialog


def choose_save_path(
    parent: QWidget, title: str, name: str, on_selected: Callable[[Path], object]
) -> QFileDialog:
    """Show a save dialog that suggests the file name `name`."""
    dialog = QFileDialog(parent, title)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(name).suffix)
    dialog.selectFile(name)
    dialog.fileSelected.connect(lambda name: on_selected(Path(name)))
    open_dialog(dialog)
    return dialog
