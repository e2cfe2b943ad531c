"""A drop-down selector of the alarm types that an ignore zone applies to."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QPushButton

from lightanomaly.ui.widgets.text import escape_mnemonics
from lightanomaly.vision.kinds import format_kind
from lightanomaly.vision.priority import LIFE_SAFETY_KINDS


class KindSelector(QPushButton):
    """Selects at least one of `kinds`. As in `Zone.applies_to`, an empty selection means all."""

    selection_edited = Signal()

    def __init__(self, kinds: Sequence[str]) -> None:
        super().__init__()
        self.setAutoDefault(False)
        self.setMenu(menu := QMenu(self))
        self.kind_actions = {kind: menu.addAction(escape_mnemonics(format_kind(kind))) for kind in kinds}
        for action in self.kind_actions.values():
            action.setCheckable(True)
            action.triggered.connect(self._read_actions)
        self.set_selection(())

    def set_selection(self, selection: tuple[str, ...]) -> None:
        """Show `selection` without emitting `selection_edited`."""
        self.selection = selection
        for kind, action in self.kind_actions.items():
            action.setChecked(not selection or kind in selection)
            action.setEnabled(selection != (kind,))
        other_kinds = [kind for kind in self.kind_actions if kind not in selection]
        if not selection:
            text = "every alarm type"
        elif len(selection) == 1:
            text = f"{format_kind(selection[0])} only"
        elif other_kinds == [kind for kind in self.kind_actions if kind in LIFE_SAFETY_KINDS] and other_kinds:
            text = "all but falls"
        else:
            text = f"{len(selection)} alarm types"
        self.setText(escape_mnemonics(f"Ignores {text}…"))

    def _read_actions(self) -> None:
        checked_kinds = [kind for kind, action in self.kind_actions.items() if action.isChecked()]
        # A kind of another model is not listed, and keeps its state.
        unlisted_kinds = [kind for kind in self.selection if kind not in self.kind_actions]
        is_complete = len(checked_kinds) == len(self.kind_actions)
        self.set_selection(() if is_complete else (*checked_kinds, *unlisted_kinds))
        self.selection_edited.emit()
