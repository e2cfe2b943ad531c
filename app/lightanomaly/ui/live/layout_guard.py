"""Keeps a click on the camera grid from reaching another camera when an alarm rearranges the tiles."""

import math
from collections.abc import Mapping

from PySide6.QtCore import QPoint, QRect

from lightanomaly.ui.alarm_selection import REACTION_TIME_S

_POINTER_IDLE_TIMEOUT_S = 1.0
_MAX_DEFERRAL_S = 3.0
"""Bounds the delay of an alarm's replay while the pointer keeps moving."""


class LayoutGuard:
    """Defers a layout change while the pointer moves, and maps a click just after it to the old layout.

    Each `now` is a monotonic time in seconds.
    """

    def __init__(self) -> None:
        self._pointer_moved_at = self._changed_at = -math.inf
        self._requested_at: float | None = None
        self._previous_rects: Mapping[str, QRect] = {}

    @property
    def is_deferring(self) -> bool:
        """Whether the latest `request_change` was refused."""
        return self._requested_at is not None

    def record_pointer_move(self, now: float) -> None:
        """Mark the pointer as active over a tile."""
        self._pointer_moved_at = now

    def record_pointer_leave(self) -> None:
        """Mark the pointer as outside the grid."""
        self._pointer_moved_at = -math.inf

    def request_change(self, rects: Mapping[str, QRect], now: float) -> bool:
        """Return whether the layout, whose tile rectangles by camera ID are `rects`, may change now."""
        requested_at = now if self._requested_at is None else self._requested_at
        if now - self._pointer_moved_at < _POINTER_IDLE_TIMEOUT_S and now - requested_at < _MAX_DEFERRAL_S:
            self._requested_at = requested_at
            return False
        if now - self._changed_at >= REACTION_TIME_S:
            self._previous_rects = rects
        self._requested_at, self._changed_at = None, now
        return True

    def cancel_change(self) -> None:
        """Discard a deferred change."""
        self._requested_at = None

    def find_camera_id(self, rects: Mapping[str, QRect], position: QPoint, now: float) -> str:
        """Return the ID of the camera that the operator saw at `position`; empty for none."""
        seen_rects = self._previous_rects if now - self._changed_at < REACTION_TIME_S else rects
        return next((camera_id for camera_id, rect in seen_rects.items() if rect.contains(position)), "")
