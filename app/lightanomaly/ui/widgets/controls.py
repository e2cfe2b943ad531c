"""Factories for styled buttons, layouts, tables and input fields."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QTabWidget,
    QToolButton,
    QTreeWidget,
    QVBoxLayout,
    QWidget,
)

from lightanomaly.ui.theme import get_icon
from lightanomaly.ui.widgets.text import escape_mnemonics, set_accessible_description
from lightanomaly.vision.kinds import SENSITIVITIES, Sensitivity

LayoutItem = QWidget | QLayout | int | None
"""An item of a box layout. An int is a spacing in pixels, and None is a stretch."""
LayoutT = TypeVar("LayoutT", bound=QBoxLayout)
WidgetT = TypeVar("WidgetT", bound=QWidget)


def create_button(
    text: str, on_clicked: Callable[[], object] | None = None, icon_name: str = "", role: str = ""
) -> QPushButton:
    """Return a push button. `role` selects a style: primary, danger or flat."""
    result = QPushButton(f" {escape_mnemonics(text)}" if icon_name else escape_mnemonics(text))
    result.setProperty("role", role)
    result.setAutoDefault(False)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if icon_name:
        result.setIcon(get_icon(icon_name, "alarm_text" if role == "danger" else "text"))
    if on_clicked:
        result.clicked.connect(lambda: on_clicked())
    return result


def create_icon_button(
    icon_name: str, description: str, on_clicked: Callable[[], object] | None = None
) -> QToolButton:
    """Return an icon-only button. `description` is its tooltip and accessible name."""
    result = QToolButton()
    result.setProperty("role", "flat")
    result.setIcon(get_icon(icon_name))
    result.setIconSize(QSize(18, 18))
    set_accessible_description(result, description)
    if on_clicked:
        result.clicked.connect(lambda: on_clicked())
    return result


def create_checkbox(text: str, checked: bool) -> QCheckBox:
    """Return a checkbox with `text` displayed literally."""
    result = QCheckBox(escape_mnemonics(text))
    result.setChecked(checked)
    return result


def add_action(menu: QMenu, text: str, on_triggered: Callable[[], object]) -> QAction:
    """Append an action to `menu`. `on_triggered` is called without Qt's `checked` argument."""
    action = menu.addAction(text)
    action.triggered.connect(lambda: on_triggered())
    return action


def add_shortcut(owner: QWidget, keys: str | Sequence[str], on_activated: Callable[[], object]) -> QShortcut:
    """Bind `keys` while `owner` is visible in the active window. A focused text field takes precedence."""
    result = QShortcut(owner)
    result.setKeys([QKeySequence(key) for key in ([keys] if isinstance(keys, str) else keys)])
    result.activated.connect(on_activated)
    return result


def _populate_layout(
    layout: LayoutT, items: Iterable[LayoutItem], spacing: int, margin: int, stretch_item: LayoutItem
) -> LayoutT:
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, int):
            layout.addSpacing(item)
        elif isinstance(item, QLayout):
            layout.addLayout(item, int(item is stretch_item))
        else:
            layout.addWidget(item, int(item is stretch_item))
    return layout


def create_hbox(
    *items: LayoutItem, spacing: int = 8, margin: int = 0, stretch_item: LayoutItem = None
) -> QHBoxLayout:
    """Return a horizontal layout of `items`, in which `stretch_item` takes the spare width."""
    return _populate_layout(QHBoxLayout(), items, spacing, margin, stretch_item)


def create_vbox(
    *items: LayoutItem, spacing: int = 8, margin: int = 0, stretch_item: LayoutItem = None
) -> QVBoxLayout:
    """Return a vertical layout of `items`, in which `stretch_item` takes the spare height."""
    return _populate_layout(QVBoxLayout(), items, spacing, margin, stretch_item)


def create_form(*fields: tuple[str | QWidget, QWidget | QLayout]) -> QFormLayout:
    """Return a form layout of (label, field) rows."""
    layout = QFormLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setHorizontalSpacing(14)
    layout.setVerticalSpacing(10)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, field in fields:
        layout.addRow(name, field)
    return layout


def wrap_in_widget(layout: QLayout) -> QWidget:
    """Return a plain widget that owns `layout`."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def wrap_in_card(layout: QLayout) -> QFrame:
    """Return a card-styled frame that owns `layout`."""
    frame = QFrame()
    frame.setProperty("role", "card")
    frame.setLayout(layout)
    return frame


def add_tab(tabs: QTabWidget, name: str, page: WidgetT) -> WidgetT:
    """Add `page` to `tabs` with the standard margins, and return it."""
    page.setContentsMargins(0, 14, 0, 4)
    tabs.addTab(page, name)
    return page


def create_table(*headings: str) -> QTreeWidget:
    """Return a read-only plain-text table, suitable for up to a few thousand rows."""
    result = QTreeWidget()
    result.setHeaderLabels(headings)
    result.setRootIsDecorated(False)
    result.setUniformRowHeights(True)
    result.setAllColumnsShowFocus(True)
    result.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    return result


def create_text_field(text: str = "", placeholder: str = "", is_password: bool = False) -> QLineEdit:
    """Return a line edit, scrolled to the start of `text`."""
    field = QLineEdit(text, placeholderText=placeholder)
    field.setCursorPosition(0)
    if is_password:
        field.setEchoMode(QLineEdit.EchoMode.Password)
    return field


class UnitSpinBox(QDoubleSpinBox):
    """Spin box with a unit suffix.

    `scale` is the number of stored units per displayed unit: 60 displays seconds as minutes. `minimum` and
    `maximum` are in displayed units, and widen to include the initial value.
    """

    def __init__(
        self, stored_value: float, minimum: float, maximum: float, unit: str, scale: float = 1
    ) -> None:
        super().__init__(suffix=f" {unit}")
        displayed_value = stored_value / scale
        self.setDecimals(0 if displayed_value == round(displayed_value) else 2)
        self.setRange(min(minimum, displayed_value), max(maximum, displayed_value))
        self.setValue(displayed_value)
        self.setFixedWidth(130)
        self._stored_value, self._scale, self._initial_value = stored_value, scale, self.value()

    def get_stored_value(self) -> float:
        """Return the value in stored units; if unedited, exactly the initial value, without rounding."""
        return self._stored_value if self.value() == self._initial_value else self.value() * self._scale


class SensitivityComboBox(QComboBox):
    """Selects a sensitivity level."""

    level_selected = Signal(str)
    """Emitted only for a selection by the user."""

    def __init__(self) -> None:
        super().__init__()
        self.addItems([level.capitalize() for level in SENSITIVITIES])
        self.set_level("normal")
        set_accessible_description(self, "Sensitivity: higher catches more, and raises more false alarms")
        self.activated.connect(lambda: self.level_selected.emit(self.level))

    @property
    def level(self) -> Sensitivity:
        """The selected level."""
        return SENSITIVITIES[self.currentIndex()]

    def set_level(self, level: Sensitivity) -> None:
        """Select `level` without emitting `level_selected`."""
        self.setCurrentIndex(SENSITIVITIES.index(level))
