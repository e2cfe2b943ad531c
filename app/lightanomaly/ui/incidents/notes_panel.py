"""Shows the notes of an incident, and takes a new one."""

import html
from collections.abc import Callable

from PySide6.QtWidgets import QPlainTextEdit, QTextEdit, QWidget

from lightanomaly.incidents.models import Note
from lightanomaly.ui.theme import COLORS
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox
from lightanomaly.ui.widgets.text import Label


class NotesPanel(QWidget):
    """A read-only history above a text field. `on_add` is called when the user adds the typed note."""

    def __init__(self, on_add: Callable[[], object]) -> None:
        super().__init__()
        self._notes: list[Note] = []
        self.history_view = QTextEdit(readOnly=True)
        self.history_view.setMinimumHeight(48)
        self.history_view.hide()
        self.note_edit = QPlainTextEdit(
            placeholderText="What happened, and what was done", tabChangesFocus=True
        )
        self.note_edit.setMinimumHeight(48)
        add_button = create_button("Add note", on_add, role="flat")
        add_button.setToolTip("A note cannot be changed once it is added")
        add_button.setEnabled(False)
        self.note_edit.textChanged.connect(lambda: add_button.setEnabled(bool(self.get_draft())))
        header = create_hbox(Label("Notes", "section"), None, add_button)
        self.setLayout(
            create_vbox(header, self.history_view, self.note_edit, spacing=4, stretch_item=self.history_view)
        )

    def get_draft(self) -> str:
        """Return the typed note, without surrounding whitespace."""
        return self.note_edit.toPlainText().strip()

    def show_notes(self, notes: list[Note]) -> None:
        """Show `notes`, scrolled to the newest."""
        if notes == self._notes:
            return
        self._notes = notes
        self.history_view.setHtml(
            "".join(
                f'<p style="white-space:pre-wrap;margin:0 0 6px 0"><small style="color:{COLORS["muted"]}">'
                f"{html.escape(note.format_attribution())}</small><br>{html.escape(note.text)}</p>"
                for note in notes
            )
        )
        self.history_view.show()
        self.note_edit.setMaximumHeight(56)
        self.history_view.moveCursor(self.history_view.textCursor().MoveOperation.End)
