"""Editor for the polygonal zones of a camera."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import get_args

from PySide6.QtCore import QLineF, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPen, QPolygonF
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QComboBox, QListWidget, QRadioButton, QWidget

from lightanomaly.ui.cameras.kind_selector import KindSelector
from lightanomaly.ui.theme import get_color
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_hbox,
    create_text_field,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.frame_view import FrameView, format_zone_title, get_zone_color
from lightanomaly.ui.widgets.text import Label, set_accessible_description
from lightanomaly.vision.kinds import INTRUSION, ZONE_BASED_KINDS, format_kind
from lightanomaly.vision.zones import Zone, ZoneKind

Point = tuple[float, float]
"""(x, y), normalized to the image size."""
_HIT_RADIUS_PX = 9
"""Distance within which a click hits a vertex."""
_MAX_VERTEX_COUNT = 200
_ZONE_KINDS: tuple[ZoneKind, ...] = get_args(ZoneKind)
_ZONE_DESCRIPTIONS: dict[ZoneKind, str] = {
    "ignore": "The chosen alarm types are not raised here.",
    "intrusion": "A person who enters raises an alarm.",
    "loitering": "A person who stays too long raises an alarm.",
    "privacy": "Black on screen, in clips and in exports, and not watched.",
    "exempt": "A bed or sofa: Person down is not raised here. Falls are.",
}


class ZoneCanvas(FrameView):
    """Frame view for drawing zones and dragging vertices. `selected_index` is -1 for no selection."""

    edited = Signal()
    zone_kind_assigned = Signal(str)
    """The kind of a zone that was just drawn or changed to that kind."""

    def __init__(self, zones: Iterable[Zone]) -> None:
        super().__init__("Zones can be drawn once the camera gives a picture")
        self.set_zones(zones)
        self.new_zone_kind: ZoneKind = "ignore"
        self.new_zone_applies_to: tuple[str, ...] = ()
        self.selected_index = -1
        self._vertices: list[Point] = []
        self._press_position: QPointF | None = None
        self._pointer_position = QPointF()
        self._dragged_vertex_index: int | None = None
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def select_zone(self, index: int) -> None:
        """Select the zone at `index`; -1 clears the selection."""
        self.selected_index = index
        self.update()

    def update_selected_zone(self, **fields: object) -> None:
        """Replace `fields` of the selected zone, if there is one."""
        if self.selected_index >= 0:
            self.set_zones(
                z.model_copy(update=fields) if i == self.selected_index else z
                for i, z in enumerate(self.zones)
            )
            self.edited.emit()

    def set_selected_zone_kind(self, kind: ZoneKind, applies_to: tuple[str, ...]) -> None:
        """Change the kind of the selected zone. `applies_to` is used only for an ignore zone."""
        self.update_selected_zone(kind=kind, applies_to=applies_to if kind == "ignore" else ())
        self.zone_kind_assigned.emit(kind)

    def remove_selected_zone(self) -> None:
        """Delete the selected zone, if there is one."""
        self.set_zones(zone for index, zone in enumerate(self.zones) if index != self.selected_index)
        self.selected_index = -1
        self.edited.emit()

    def close_polygon(self) -> None:
        """Add the polygon in progress as a zone, or discard it if it has fewer than three vertices."""
        vertices, self._vertices = self._vertices, []
        if len(vertices) >= 3:
            self.set_zones([*self.zones, Zone(kind=self.new_zone_kind, points=tuple(vertices))])
            self.selected_index = len(self.zones) - 1
            self.set_selected_zone_kind(self.new_zone_kind, self.new_zone_applies_to)
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or self.image is None:
            self._vertices = self._vertices[:-1]
            self.update()
            return
        self._press_position = self._pointer_position = event.position()
        for index, zone in enumerate(() if self._vertices else self.zones):
            for vertex, point in enumerate(zone.points):
                if self._is_near(self.map_to_widget(*point), event.position()):
                    self.selected_index, self._dragged_vertex_index = index, vertex
                    self.edited.emit()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer_position = event.position()
        if self._dragged_vertex_index is not None:
            points = list(self.zones[self.selected_index].points)
            points[self._dragged_vertex_index] = self.map_to_normalized(self._pointer_position)
            self.update_selected_zone(points=tuple(points))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pointer_position = event.position()
        rectangle = self._get_drag_rectangle()
        press_position, dragged_index, self._press_position, self._dragged_vertex_index = (
            self._press_position,
            self._dragged_vertex_index,
            None,
            None,
        )
        if press_position is None or dragged_index is not None:
            return
        if rectangle:
            self._vertices = rectangle
            self.close_polygon()
        elif self._vertices and self._is_near(self.map_to_widget(*self._vertices[0]), self._pointer_position):
            self.close_polygon()
        elif len(self._vertices) < _MAX_VERTEX_COUNT:
            self._vertices.append(self.map_to_normalized(self._pointer_position))
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.close_polygon()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._vertices and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.close_polygon()
        elif self._vertices and event.key() == Qt.Key.Key_Escape:
            self._vertices = []
            self.update()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.remove_selected_zone()
        else:
            super().keyPressEvent(event)

    def paint_foreground(self, painter: QPainter) -> None:
        """Draw the polygon in progress, or the vertex handles of the selected zone."""
        points = [self.map_to_widget(*point) for point in self._get_drag_rectangle() or self._vertices]
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(get_zone_color(self.new_zone_kind), 2))
        if points:
            painter.drawPolygon(QPolygonF([*points, self._pointer_position] if self._vertices else points))
        elif self.selected_index >= 0 and self.image is not None:
            points = [self.map_to_widget(*point) for point in self.zones[self.selected_index].points]
        painter.setPen(get_color("black"))
        painter.setBrush(get_color("text"))
        for vertex in points:
            painter.drawEllipse(vertex, 5, 5)

    def _is_near(self, first: QPointF, second: QPointF) -> bool:
        return QLineF(first, second).length() <= _HIT_RADIUS_PX

    def _get_drag_rectangle(self) -> list[Point]:
        """Return the vertices of the rectangle being dragged; empty if there is none."""
        if self._press_position is None or self._vertices or self._dragged_vertex_index is not None:
            return []
        (x0, y0), (x1, y1) = (
            self.map_to_normalized(self._press_position),
            self.map_to_normalized(self._pointer_position),
        )
        if self._is_near(self._press_position, self._pointer_position) or x0 == x1 or y0 == y1:
            return []
        return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


class ZoneEditor(QWidget):
    """The Zones tab: a canvas, the kind for new zones, and the zone list.

    Args:
        alarm_kinds: The event kinds that an ignore zone can apply to.
    """

    def __init__(self, zones: Iterable[Zone], alarm_kinds: Sequence[str]) -> None:
        super().__init__()
        self.canvas = ZoneCanvas(zones)
        self.default_applies_to: tuple[str, ...] = ()
        """The kinds that a new ignore zone applies to. Empty means all."""
        self.zone_kind_combo_box = QComboBox(placeholderText="Type")
        self.zone_kind_combo_box.addItems([kind.capitalize() for kind in _ZONE_KINDS])
        set_accessible_description(self.zone_kind_combo_box, "Type of the selected zone")
        self.zone_kind_combo_box.activated.connect(self._change_zone_kind)
        self.kind_selector = KindSelector(alarm_kinds)
        self.kind_selector.selection_edited.connect(
            lambda: self.canvas.update_selected_zone(applies_to=self.kind_selector.selection)
        )
        self.kind_buttons: dict[str, QRadioButton] = {
            kind: QRadioButton(kind.capitalize()) for kind in _ZONE_KINDS
        }
        self._description_label = Label(role="muted", wrap=True)
        self._description_label.setMinimumHeight(36)
        self._description_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        group = QButtonGroup(self)
        for radio_button in self.kind_buttons.values():
            group.addButton(radio_button)
            radio_button.toggled.connect(self._on_kind_changed)
        self.kind_buttons["ignore"].setChecked(True)
        self.zone_list = QListWidget()
        self.zone_list.ensurePolished()
        self.zone_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.zone_list.currentRowChanged.connect(self._select_zone)
        self.name_field = create_text_field(placeholder="Name")
        self.name_field.setMaxLength(80)
        self.name_field.textEdited.connect(lambda name: self.canvas.update_selected_zone(name=name))
        self.remove_button = create_button("Remove", self.canvas.remove_selected_zone, "delete")
        self.canvas.edited.connect(self._refresh_zone_list)
        new_zone_layout = create_vbox(
            Label("New zone", "section"), *self.kind_buttons.values(), self._description_label, spacing=3
        )
        side_panel = wrap_in_widget(
            create_vbox(
                new_zone_layout,
                Label("Zones", "section"),
                self.zone_list,
                self.name_field,
                create_hbox(
                    self.zone_kind_combo_box, self.remove_button, stretch_item=self.zone_kind_combo_box
                ),
                self.kind_selector,
                spacing=6,
            )
        )
        side_panel.setFixedWidth(230)
        help_text = (
            "Drag a rectangle, or click each corner and double-click the last. Drag a corner to move it."
        )
        canvas_layout = create_vbox(
            self.canvas, Label(help_text, "muted", wrap=True), stretch_item=self.canvas
        )
        self.setLayout(create_hbox(canvas_layout, side_panel, spacing=14, stretch_item=canvas_layout))
        self._refresh_zone_list()

    def read_zones(self) -> tuple[Zone, ...]:
        """Return the zones, closing any polygon in progress so that it is not lost."""
        self.canvas.close_polygon()
        return self.canvas.zones

    def prepare_zone(self, kind: str, applies_to: tuple[str, ...] | None = None) -> None:
        """Make the next zone one of `kind`. An ignore zone gets `applies_to`, or for None the default."""
        self.kind_buttons[kind].setChecked(True)
        self._on_kind_changed()
        if applies_to:
            self.canvas.new_zone_applies_to = applies_to
            self._description_label.setText(
                f"{', '.join(map(format_kind, applies_to))} is not raised here. Other alarms are."
            )

    def link_checkboxes(self, checkboxes: Mapping[str, QCheckBox]) -> None:
        """Tie the zone-based kinds to their `checkboxes`, by kind.

        Checking one makes it the kind of the next zone, and a zone of that kind checks it.
        """
        for kind in sorted(ZONE_BASED_KINDS, key=lambda kind: kind == INTRUSION):
            checkboxes[kind].toggled.connect(partial(self._on_alarm_kind_toggled, kind))
            self._on_alarm_kind_toggled(kind, checkboxes[kind].isChecked())
        self.canvas.zone_kind_assigned.connect(
            lambda kind: checkboxes[kind].setChecked(True) if kind in ZONE_BASED_KINDS else None
        )

    def _on_alarm_kind_toggled(self, kind: str, is_checked: bool) -> None:
        if is_checked:
            self.prepare_zone(kind)

    def _change_zone_kind(self, index: int) -> None:
        if self.canvas.zones[self.canvas.selected_index].kind != _ZONE_KINDS[index]:
            self.canvas.set_selected_zone_kind(_ZONE_KINDS[index], self.default_applies_to)

    def _on_kind_changed(self) -> None:
        self.canvas.new_zone_applies_to = self.default_applies_to
        self.canvas.new_zone_kind = kind = next(
            kind for kind in _ZONE_KINDS if self.kind_buttons[kind].isChecked()
        )
        self._description_label.setText(_ZONE_DESCRIPTIONS[kind])

    def _refresh_zone_list(self) -> None:
        selected_index = self.canvas.selected_index
        self.zone_list.blockSignals(True)
        self.zone_list.clear()
        self.zone_list.addItems([format_zone_title(zone) for zone in self.canvas.zones])
        self.zone_list.setCurrentRow(selected_index)
        self.zone_list.blockSignals(False)
        self._select_zone(selected_index)

    def _select_zone(self, index: int) -> None:
        self.canvas.select_zone(index)
        zone = self.canvas.zones[index] if index >= 0 else None
        for control in (self.name_field, self.zone_kind_combo_box, self.remove_button):
            control.setEnabled(zone is not None)
        self.zone_kind_combo_box.setCurrentIndex(_ZONE_KINDS.index(zone.kind) if zone else -1)
        self.kind_selector.setHidden(zone is None or zone.kind != "ignore")
        self.kind_selector.set_selection(zone.applies_to if zone else ())
        if (name := zone.name if zone else "") != self.name_field.text():
            self.name_field.setText(name)
