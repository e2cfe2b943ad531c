"""The grid of camera tiles."""

import math
import time

from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QToolTip, QWidget

from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import format_camera_name
from lightanomaly.ui.live.layout_guard import LayoutGuard
from lightanomaly.ui.live.tile import CAPTION_HEIGHT_PX, CameraTile

TILES_PER_PAGE = 32
_GAP_PX = 6
_ASPECT_RATIO = 16 / 9
_REPLAY_ASPECT_RATIO = 16 / 10
_REPLAY_HEIGHT_FRACTION = 0.6
_PREVIEW_INTERVAL_MS = 66
_PREVIEWS_PER_TICK = 6
"""Up to six tiles are updated at 15 fps each; more tiles share 90 frames per second, round robin."""


def compute_tile_rects(tile_count: int, area: QSize, enlarge_first: bool = False) -> list[QRect]:
    """Return the tile rectangles of the centered grid that maximizes the image size in `area`.

    Args:
        enlarge_first: Give the first tile a square block of cells.
    """
    enlarge_first = enlarge_first and tile_count > 1

    def measure_grid(column_count: int) -> tuple[float, int, int, int]:
        """Return (image width in pixels, column count, row count, span of the first tile in cells)."""
        span = max(2, math.ceil(column_count / 2)) if enlarge_first else 1
        row_count = max(span, math.ceil((tile_count - 1 + span * span) / column_count))
        height = (area.height() + _GAP_PX) / row_count - _GAP_PX - CAPTION_HEIGHT_PX
        return (
            min((area.width() + _GAP_PX) / column_count - _GAP_PX, height * _ASPECT_RATIO),
            column_count,
            row_count,
            span,
        )

    if not tile_count:
        return []
    min_column_count = 2 if enlarge_first else 1
    width, column_count, row_count, span = max(
        map(measure_grid, range(min_column_count, tile_count + min_column_count)),
        key=lambda candidate: candidate[0],
    )
    step_x, step_y = (
        max(1, int(width)) + _GAP_PX,
        max(1, int(width / _ASPECT_RATIO)) + CAPTION_HEIGHT_PX + _GAP_PX,
    )
    left, top = (
        (area.width() + _GAP_PX - column_count * step_x) // 2,
        (area.height() + _GAP_PX - row_count * step_y) // 2,
    )
    cells = [(0, 0, span)] + [
        (x, y, 1) for y in range(row_count) for x in range(column_count) if max(x, y) >= span
    ]
    return [
        QRect(left + x * step_x, top + y * step_y, size * step_x - _GAP_PX, size * step_y - _GAP_PX)
        for x, y, size in cells[:tile_count]
    ]


def compute_replay_rects(tile_count: int, area: QSize) -> tuple[QRect, list[QRect]]:
    """Return the rectangles of the replay and the tiles: the first tile beside it, and the rest below."""
    max_height = area.height() * (_REPLAY_HEIGHT_FRACTION if tile_count > 1 else 1)
    width = (area.width() - _GAP_PX) // 2
    height = int(min(width / _REPLAY_ASPECT_RATIO + CAPTION_HEIGHT_PX, max_height))
    top = height + _GAP_PX
    # Few tiles would otherwise be as large as the first.
    lower_width = min(area.width(), max(1, tile_count - 1) * width * 2 // 3)
    lower_rects = compute_tile_rects(tile_count - 1, QSize(lower_width, area.height() - top))
    offset = QPoint((area.width() - lower_width) // 2, top - (lower_rects[0].top() if lower_rects else 0))
    tile_rects = [QRect(0, 0, width, height), *(rect.translated(offset) for rect in lower_rects)]
    return QRect(width + _GAP_PX, 0, width, height), tile_rects


class CameraGrid(QWidget):
    """Shows one page of up to `TILES_PER_PAGE` cameras. It requests previews only while visible."""

    camera_selected = Signal(str)

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.replay: QWidget | None = None
        """A child widget that is positioned beside the enlarged tile unless it is hidden."""
        self._context = context
        self.tiles: dict[str, CameraTile] = {}
        self.page_index, self.page_count = 0, 1
        self._query = ""
        self.enlarged_camera_id = ""
        """The enlarged camera, shown regardless of the page and filter; empty for none."""
        self._layout_guard = LayoutGuard()
        self._has_replay_slot = False
        self._pressed_camera_id = ""
        self._round_robin_index = 0
        self._layout_cache_key: object = None
        self._timer = QTimer(self, interval=_PREVIEW_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._fetch_previews)

    def set_filter(self, text: str) -> None:
        """Show only cameras whose name or node contains `text`, ignoring case."""
        self._query, self.page_index = text.strip().casefold(), 0
        self._context.refresh_state()

    def change_page(self, page_offset: int) -> None:
        """Move by `page_offset` pages, wrapping around."""
        self.page_index = (self.page_index + page_offset) % self.page_count
        self._context.refresh_state()

    def request_enlarged_camera(self, camera_id: str) -> None:
        """Enlarge `camera_id`, or none if empty. Call at each poll, as a moving pointer defers the change."""
        if camera_id == self.enlarged_camera_id:
            self._layout_guard.cancel_change()
        elif self._layout_guard.request_change(self._get_tile_rects(), time.monotonic()):
            self.enlarged_camera_id = camera_id
            QToolTip.hideText()  # It names the camera that was under the pointer.

    def find_clicked_camera_id(self, position: QPoint) -> str:
        """Return the ID of the camera that a click at `position` is meant for; empty for none."""
        return self._layout_guard.find_camera_id(self._get_tile_rects(), position, time.monotonic())

    def update_tiles(self) -> None:
        """Create, remove and update tiles to match the cameras on the current page."""
        cameras = self._get_page_cameras()
        for removed_id in self.tiles.keys() - cameras.keys():
            self.tiles[removed_id].hide()
            self.tiles[removed_id].deleteLater()
        self.tiles = {camera_id: self.tiles.get(camera_id) or self._create_tile() for camera_id in cameras}
        self._lay_out_tiles()
        for camera_id, tile in self.tiles.items():
            tile.show_camera(cameras[camera_id], self._context.get_camera_alarms(camera_id))

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()
        self._layout_guard.record_pointer_leave()

    def leaveEvent(self, event: QEvent) -> None:
        self._layout_guard.record_pointer_leave()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out_tiles()

    def _list_ordered_cameras(self) -> list[CameraSnapshot]:
        order = {key: index for index, key in enumerate(self._context.settings.current.window.tile_order)}
        return sorted(self._context.state.cameras, key=lambda camera: order.get(camera.id, len(order)))

    def _get_tile_rects(self) -> dict[str, QRect]:
        return {camera_id: tile.geometry() for camera_id, tile in self.tiles.items()}

    def _on_tile_pressed(self, position: QPoint) -> None:
        self._pressed_camera_id = self.find_clicked_camera_id(position)

    def _on_tile_clicked(self) -> None:
        if self._pressed_camera_id:
            self.camera_selected.emit(self._pressed_camera_id)

    def _find_tile_at(self, position: QPoint) -> CameraTile | None:
        return next((tile for tile in self.tiles.values() if tile.geometry().contains(position)), None)

    def _highlight_drop_target(self, position: QPoint) -> None:
        target = self._find_tile_at(position)
        for tile in self.tiles.values():
            tile.set_drop_target(tile is target)

    def _drop_tile(self, camera_id: str, position: QPoint) -> None:
        self._highlight_drop_target(QPoint(-1, -1))
        camera_ids = [camera.id for camera in self._list_ordered_cameras()]
        if (target := self._find_tile_at(position)) and camera_id in camera_ids:
            self._move_tile(camera_id, camera_ids.index(target.camera_id) - camera_ids.index(camera_id))

    def _move_tile(self, camera_id: str, index_offset: int) -> None:
        """Move a camera by `index_offset` in the tile order, and save the order."""
        camera_ids = [camera.id for camera in self._list_ordered_cameras()]
        index = camera_ids.index(camera_id)
        camera_ids.insert(max(0, index + index_offset), camera_ids.pop(index))
        self._context.update_window_settings(
            lambda window: window.model_copy(update={"tile_order": tuple(camera_ids)})
        )
        self._context.refresh_state()

    def _get_page_cameras(self) -> dict[str, CameraSnapshot]:
        matches = [
            c
            for c in self._list_ordered_cameras()
            if self._query in format_camera_name(c.name, c.node).casefold()
        ]
        self.page_count = max(1, math.ceil(len(matches) / TILES_PER_PAGE))
        self.page_index = min(self.page_index, self.page_count - 1)
        first_index = self.page_index * TILES_PER_PAGE
        cameras = {c.id: c for c in matches[first_index : first_index + TILES_PER_PAGE]}
        enlarged_camera = self._context.cameras.get(self.enlarged_camera_id)
        return {enlarged_camera.id: enlarged_camera} | cameras if enlarged_camera else cameras

    def _create_tile(self) -> CameraTile:
        tile = CameraTile(self._context, self)
        tile.camera_selected.connect(self.camera_selected)
        tile.pointer_moved.connect(lambda: self._layout_guard.record_pointer_move(time.monotonic()))
        tile.pressed.connect(self._on_tile_pressed)
        tile.clicked.connect(self._on_tile_clicked)
        tile.dragged.connect(self._highlight_drop_target)
        tile.dropped.connect(lambda position: self._drop_tile(tile.camera_id, position))
        tile.move_requested.connect(lambda index_offset: self._move_tile(tile.camera_id, index_offset))
        tile.show()
        return tile

    def _lay_out_tiles(self) -> None:
        is_enlarged = self.enlarged_camera_id in self.tiles
        if not self._layout_guard.is_deferring:
            self._has_replay_slot = bool(self.replay and not self.replay.isHidden())
        replay = self.replay if is_enlarged and self._has_replay_slot else None
        if (cache_key := (list(self.tiles), self.size(), is_enlarged, replay)) != self._layout_cache_key:
            self._layout_cache_key = cache_key
            if replay:
                replay_rect, rects = compute_replay_rects(len(self.tiles), self.size())
                replay.setGeometry(replay_rect)
            else:
                rects = compute_tile_rects(len(self.tiles), self.size(), is_enlarged)
            for tile, rect in zip(self.tiles.values(), rects, strict=True):
                tile.setGeometry(rect)

    def _fetch_previews(self) -> None:
        tiles = list(self.tiles.values())
        if self.enlarged_camera_id in self.tiles:
            tiles.remove(self.tiles[self.enlarged_camera_id])
            self.tiles[self.enlarged_camera_id].view.fetch_preview()
        for _ in range(min(len(tiles), _PREVIEWS_PER_TICK)):
            self._round_robin_index = (self._round_robin_index + 1) % len(tiles)
            tiles[self._round_robin_index].view.fetch_preview()
