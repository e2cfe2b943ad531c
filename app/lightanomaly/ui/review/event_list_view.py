"""List view of incidents and scanned events with thumbnails, as rows or as a grid of cards."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QRect, QSize, Qt, Signal
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from lightanomaly.incidents.models import Incident
from lightanomaly.review.event_list import EventListItem
from lightanomaly.ui.formatting import VERDICT_LABELS
from lightanomaly.ui.review.painting import ALIGN_RIGHT, draw_fitted_image, draw_icon, draw_text
from lightanomaly.ui.review.service import ReviewService
from lightanomaly.ui.theme import get_color, get_kind_color
from lightanomaly.ui.widgets.text import escape_tooltip
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.filename_timestamps import format_timestamp
from lightanomaly.vision.kinds import format_kind

ModelIndex = QModelIndex | QPersistentModelIndex
PAGE_SIZE = 100
"""Number of items that are fetched at a time."""
_CARD_WIDTH_PX, _CARD_TEXT_HEIGHT_PX, _ROW_HEIGHT_PX = 196, 66, 66
_VERDICT_STYLES = {
    "real": ("warning", "alarm_text"),
    "false": ("close", "muted"),
    "unsure": ("question", "warning"),
}


def format_item_title(item: EventListItem) -> str:
    """Return the item's kind as display text, noting a person who stayed down."""
    return format_kind(item.event.kind) + (", stayed down" if item.event.stayed_down else "")


def format_item_time(item: EventListItem, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Return the item's wall time in the strftime `pattern`, or its media time if it has no wall time."""
    if item.timestamp is None and not isinstance(item.event, Incident):
        return format_time(item.event.start_s)
    return format_timestamp(item.timestamp or 0, pattern)


def _get_status_style(item: EventListItem) -> tuple[str, str, str]:
    """Return the status text, icon name and color name of `item`."""
    if isinstance(item.event, Incident) and item.event.acknowledged_at is None:
        return "Not acknowledged", "bell", "alarm_text"
    if item.origin == "mark":
        return "Marked as missed", "flag", "accent"
    if item.verdict:
        return VERDICT_LABELS[item.verdict], *_VERDICT_STYLES[item.verdict]
    return "No outcome", "", "faint"


class _EventListModel(QAbstractListModel):
    """List model that fetches further pages from `remaining_items` as the view scrolls."""

    def __init__(self, parent: "EventListView") -> None:
        super().__init__(parent)
        self._view = parent
        self.items: list[EventListItem] = []
        self.remaining_items: Iterator[EventListItem] | None = None

    def rowCount(self, parent: ModelIndex = QModelIndex()) -> int:  # noqa: B008
        return 0 if parent.isValid() else len(self.items)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        item = self.items[index.row()]
        if role == Qt.ItemDataRole.AccessibleTextRole:
            status_text = _get_status_style(item)[0]
            return f"{format_item_title(item)}, {item.camera_name}, {format_item_time(item)}, {status_text}"
        return escape_tooltip(item.event.note[:500]) if role == Qt.ItemDataRole.ToolTipRole else None

    def canFetchMore(self, parent: ModelIndex) -> bool:
        return self.remaining_items is not None

    def fetchMore(self, parent: ModelIndex) -> None:
        try:
            page = list(islice(self.remaining_items or (), PAGE_SIZE))
        except UserError as error:
            page = []
            self._view.service.context.show_error(str(error))
        if len(page) < PAGE_SIZE:
            self.remaining_items = None
        if page:
            self.beginInsertRows(QModelIndex(), len(self.items), len(self.items) + len(page) - 1)
            self.items += page
            self.endInsertRows()


class _EventCardDelegate(QStyledItemDelegate):
    """Paints one item: thumbnail, title, score, time and status."""

    def __init__(self, parent: "EventListView") -> None:
        super().__init__(parent)
        self._view = parent

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return self._view.gridSize() if self._view.is_grid else QSize(100, _ROW_HEIGHT_PX)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        item, is_grid = self._view.items[index.row()], self._view.is_grid
        area = option.rect.adjusted(1, 1, -9 if is_grid else -1, -9 if is_grid else -5)
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(get_color("accent"), 1.5) if is_selected else Qt.PenStyle.NoPen)
        painter.setBrush(get_color("selected" if is_selected else "panel" if is_grid else "raised"))
        painter.drawRoundedRect(area, 6, 6)
        thumbnail_rect = (
            area.adjusted(4, 4, -4, -_CARD_TEXT_HEIGHT_PX)
            if is_grid
            else QRect(area.left() + 4, area.top() + 4, 80, area.height() - 8)
        )
        image = self._view.get_thumbnail(item)
        draw_fitted_image(painter, thumbnail_rect, image)
        if image is not None and image.isNull():
            draw_text(
                painter, thumbnail_rect, "No picture", "faint", 11, alignment=Qt.AlignmentFlag.AlignHCenter
            )
        left, top = (
            (area.left() + 10, thumbnail_rect.bottom() + 6)
            if is_grid
            else (thumbnail_rect.right() + 9, area.top() + 4)
        )
        line_rect = QRect(left, top, area.right() - left - 8, 19 if is_grid else 17)
        subject = item.event
        used_width_px = draw_text(
            painter,
            line_rect,
            "" if item.score is None else f"{item.score:.2f}",
            "muted",
            11,
            alignment=ALIGN_RIGHT,
        )
        draw_text(
            painter,
            line_rect.adjusted(0, 0, -used_width_px - 6, 0),
            format_item_title(item),
            get_kind_color(subject.kind).name(),
            13,
            True,
        )
        line_rect.translate(0, line_rect.height())
        if is_grid:
            used_width_px = draw_text(
                painter,
                line_rect,
                format_item_time(item, "%d %b %H:%M:%S"),
                "muted",
                11,
                alignment=ALIGN_RIGHT,
            )
            draw_text(painter, line_rect.adjusted(0, 0, -used_width_px - 6, 0), item.camera_name)
        else:
            draw_text(
                painter,
                line_rect,
                f"{subject.duration_s:.0f} s" * (subject.duration_s >= 1),
                "muted",
                11,
                alignment=ALIGN_RIGHT,
            )
            draw_text(painter, line_rect, format_item_time(item, "%H:%M:%S"))
        line_rect.translate(0, line_rect.height())
        if is_grid:
            draw_text(
                painter,
                line_rect,
                "Live" if item.origin == "live" else "Recording",
                "faint",
                11,
                alignment=ALIGN_RIGHT,
            )
        text, icon_name, color_name = _get_status_style(item)
        draw_text(
            painter,
            draw_icon(painter, line_rect, icon_name, color_name, 13) if icon_name else line_rect,
            text,
            color_name,
            11,
        )
        painter.restore()


class EventListView(QListView):
    """Single-selection view of `EventListItem`s."""

    item_clicked = Signal(object)
    """Emitted with the `EventListItem` that the user clicked."""

    def __init__(self, service: ReviewService, is_grid: bool) -> None:
        super().__init__(uniformItemSizes=True)
        self.service, self.is_grid = service, is_grid
        self.placeholder = ""
        self._model = _EventListModel(self)
        self.setModel(self._model)
        self.setItemDelegate(_EventCardDelegate(self))
        self.setProperty("role", "flat")
        self.setAccessibleName("Events")
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        if is_grid:
            self.setFlow(QListView.Flow.LeftToRight)
            self.setWrapping(True)
            self.setResizeMode(QListView.ResizeMode.Adjust)
            self.setGridSize(QSize(_CARD_WIDTH_PX, _CARD_WIDTH_PX))
        service.thumbnails.thumbnail_ready.connect(self._update_viewport)
        self.clicked.connect(lambda index: self.item_clicked.emit(self.items[index.row()]))

    @property
    def items(self) -> list[EventListItem]:
        """The items that have been fetched so far."""
        return self._model.items

    @property
    def selected_item(self) -> EventListItem | None:
        """The selected item, or None."""
        rows = self.selectionModel().selectedRows()
        return self.items[rows[0].row()] if rows else None

    def set_items(
        self, items: Sequence[EventListItem], remaining_items: Iterator[EventListItem] | None = None
    ) -> None:
        """Replace the items, keeping selection and scroll position. `remaining_items` is read lazily."""
        selected_item, scroll_position = self.selected_item, self.verticalScrollBar().value()
        if [item.id for item in items] == [item.id for item in self.items]:
            self._model.items, self._model.remaining_items = list(items), remaining_items
        else:
            self._model.beginResetModel()
            self._model.items, self._model.remaining_items = list(items), remaining_items
            self._model.endResetModel()
            self.doItemsLayout()
            self.select_item(selected_item.id if selected_item else "")
            self.verticalScrollBar().setValue(scroll_position)
        self._update_viewport()

    def select_item(self, item_id: str) -> None:
        """Select the item with `item_id`, or clear the selection if there is none."""
        row = next((row for row, item in enumerate(self.items) if item.id == item_id), -1)
        self.setCurrentIndex(self._model.index(row))

    def get_thumbnail(self, item: EventListItem) -> QImage | None:
        """Return the thumbnail of `item`: None while it is pending, and a null image if it has none."""
        size_px = round((256 if self.is_grid else 96) * self.devicePixelRatioF())
        file = (
            None
            if isinstance(item.event, Incident)
            else self.service.library.files.get(Path(item.event.path))
        )
        key = item.id, size_px, file and file.parameters.cache_key
        return self.service.thumbnails.get_or_request(
            key, lambda source: source.get_event_thumbnail(item, size_px)
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.is_grid:
            available_width_px = self.width() - 14
            width = available_width_px // max(1, available_width_px // _CARD_WIDTH_PX)
            self.setGridSize(QSize(width, (width - 18) * 9 // 16 + _CARD_TEXT_HEIGHT_PX + 14))
        super().resizeEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.items:
            with QPainter(self.viewport()) as painter:
                painter.setPen(get_color("muted"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(12, 0, -12, 0), flags, self.placeholder)

    def _update_viewport(self) -> None:
        self.viewport().update()
