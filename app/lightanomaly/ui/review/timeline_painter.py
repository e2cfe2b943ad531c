"""Paints the timeline's lanes: ruler, filmstrip, events, motion, and the score of each kind."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPen

from lightanomaly.review.scanning.store import NOT_SCANNED
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.ui.review.painting import draw_fitted_image, draw_text
from lightanomaly.ui.review.thumbnail_cache import ThumbnailCache
from lightanomaly.ui.theme import create_font, get_color, get_kind_color
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.filename_timestamps import format_timestamp
from lightanomaly.vision.coverage import NO_FOOTAGE
from lightanomaly.vision.kinds import format_kind

GUTTER_WIDTH_PX = 76
RULER_HEIGHT_PX, FILMSTRIP_HEIGHT_PX, EVENT_LANE_HEIGHT_PX, MOTION_LANE_HEIGHT_PX = 18, 40, 18, 16
_TICK_INTERVALS_S = (
    0.2,
    0.5,
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    900,
    1800,
    3600,
    7200,
    10800,
    21600,
    43200,
    86400,
)
_MIN_TICK_SPACING_PX = 92
_RING_RADIUS_PX, _MIN_RING_SPACING_PX = 3, 16
_SCORE_HOLD_S = 0.3
"""Duration for which a score is drawn when there are more pixels than pipeline steps."""
_FULL_SCALE_MOTION = 0.15
"""Fraction of moving pixels that fills the motion lane."""


def get_score_lane_height(kind_count: int) -> int:
    """Return the height in pixels of each of `kind_count` score lanes."""
    return max(16, 52 // max(1, kind_count))


def get_timeline_height(kind_count: int) -> int:
    """Return the total height in pixels of a timeline with `kind_count` score lanes."""
    return (
        RULER_HEIGHT_PX
        + FILMSTRIP_HEIGHT_PX
        + EVENT_LANE_HEIGHT_PX
        + MOTION_LANE_HEIGHT_PX
        + kind_count * get_score_lane_height(kind_count)
        + 2
    )


@dataclass(frozen=True, slots=True)
class TimeScale:
    """Linear mapping between the visible media time interval and widget x coordinates."""

    start_s: float
    end_s: float
    width_px: int
    """Width of the lanes, excluding the label gutter."""

    @property
    def seconds_per_px(self) -> float:
        """Media time that one pixel covers."""
        return (self.end_s - self.start_s) / self.width_px

    def time_to_x(self, time_s: float) -> float:
        """Return the x coordinate of `time_s`, clamped to a range that QPainter can draw."""
        return GUTTER_WIDTH_PX + min(max((time_s - self.start_s) / self.seconds_per_px, -1e4), 1e5)

    def x_to_time(self, x: float) -> float:
        """Return the media time at the coordinate `x`."""
        return self.start_s + (x - GUTTER_WIDTH_PX) * self.seconds_per_px


def compute_bin_maxima(
    times: NDArray[np.float64], values: NDArray[np.floating], edges: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the maximum of `values` between each pair of `edges`, or 0 for an empty bin.

    The maximum keeps short events visible at any zoom. `values` must come from `_pad_values`.
    """
    first = np.searchsorted(times, np.minimum(edges[:-1], edges[1:] - _SCORE_HOLD_S))
    last = np.searchsorted(times, edges[1:])
    maxima = np.maximum.reduceat(values[: last[-1] + 1], np.stack([first, last], 1).ravel())[::2]
    return np.where(last > first, maxima, 0.0)


def _pad_values(values: NDArray[np.floating]) -> NDArray[np.float32]:
    """Replace NaN with 0 and append one element, as `compute_bin_maxima` requires."""
    return np.fmax(np.append(values, 0), 0).astype(np.float32)


class TimelinePainter:
    """Paints the lanes of one `RecordingViewModel` at any `TimeScale`."""

    def __init__(self, view_model: RecordingViewModel, thumbnails: ThumbnailCache) -> None:
        self.view_model, self._thumbnails = view_model, thumbnails
        self.kinds = view_model.parameters.enabled_kinds
        self._motion = _pad_values(np.sqrt(view_model.scores.steps["motion"] / _FULL_SCALE_MOTION))
        self._scores = {kind: _pad_values(view_model.scores.get_plot_column(kind)) for kind in self.kinds}
        self._dismissed_peaks = {
            kind: view_model.scores.find_dismissed_peaks(kind, view_model.parameters.thresholds[kind])
            for kind in self.kinds
        }
        events = view_model.events
        self._event_starts_s, self._event_ends_s = (
            np.array([f.start_s for f in events]),
            np.array([f.end_s for f in events]),
        )

    def paint_lanes(self, painter: QPainter, scale: TimeScale) -> None:
        """Paint all lanes for the interval of `scale`."""
        view_model, height = self.view_model, get_timeline_height(len(self.kinds))
        pixel_ratio = painter.device().devicePixelRatioF()
        edges = np.linspace(scale.start_s, scale.end_s, round(scale.width_px * pixel_ratio) + 1)
        top = RULER_HEIGHT_PX + FILMSTRIP_HEIGHT_PX
        draw_text(painter, QRect(0, top, GUTTER_WIDTH_PX - 6, EVENT_LANE_HEIGHT_PX), "Events", "muted", 11)
        lane = QRect(GUTTER_WIDTH_PX, top + EVENT_LANE_HEIGHT_PX, scale.width_px, MOTION_LANE_HEIGHT_PX - 2)
        self._paint_area_chart(
            painter,
            lane,
            "Motion",
            compute_bin_maxima(view_model.scores.step_times, self._motion, edges),
            get_color("muted"),
        )
        lane = QRect(
            GUTTER_WIDTH_PX,
            lane.top() + MOTION_LANE_HEIGHT_PX,
            scale.width_px,
            get_score_lane_height(len(self.kinds)) - 2,
        )
        for kind in self.kinds:
            values = compute_bin_maxima(view_model.scores.record_times, self._scores[kind], edges)
            self._paint_area_chart(
                painter,
                lane,
                format_kind(kind),
                values,
                get_kind_color(kind),
                view_model.parameters.thresholds[kind],
            )
            self._paint_dismissed_peaks(painter, lane, scale, kind)
            lane.translate(0, lane.height() + 2)
        painter.setClipRect(GUTTER_WIDTH_PX, 0, scale.width_px, height)
        self._paint_filmstrip(painter, scale)
        self._paint_unanalyzed(painter, scale, height)
        self._paint_ruler(painter, scale)
        self._paint_events(painter, scale, top)

    def _paint_area_chart(
        self,
        painter: QPainter,
        lane: QRect,
        name: str,
        values: NDArray[np.float64],
        color: QColor,
        threshold: float = 0,
    ) -> None:
        """Paint one value per device pixel column. Values below `threshold` are dimmed."""
        draw_text(painter, QRect(0, lane.top(), GUTTER_WIDTH_PX - 6, lane.height()), name, color.name(), 11)
        row_count = round(lane.height() * painter.device().devicePixelRatioF())
        levels = (np.arange(row_count, 0, -1)[:, None] - 0.7) / row_count
        dim_color = QColor(color)
        dim_color.setAlpha(130)
        column_colors = np.where(values >= threshold, np.uint32(color.rgba()), np.uint32(dim_color.rgba()))
        pixels = np.where(values >= levels, column_colors, np.uint32(0))
        painter.fillRect(lane, get_color("field"))
        painter.drawImage(
            QRectF(lane), QImage(pixels.data, len(values), row_count, QImage.Format.Format_ARGB32)
        )
        if threshold:
            y = round(lane.top() + (1 - threshold) * (lane.height() - 1))
            dim_color.setAlpha(110)
            painter.setPen(QPen(dim_color, 1, Qt.PenStyle.DashLine))
            painter.drawLine(lane.left(), y, lane.right(), y)

    def _paint_dismissed_peaks(self, painter: QPainter, lane: QRect, scale: TimeScale, kind: str) -> None:
        """Draw a ring on each peak that the verifier dismissed. Of peaks that would overlap, the highest."""
        times_s, scores = self._dismissed_peaks[kind]
        is_visible = (times_s >= scale.start_s) & (times_s <= scale.end_s)
        order = np.flatnonzero(is_visible)[np.argsort(-scores[is_visible], kind="stable")]
        columns = (times_s[order] - scale.start_s) // (_MIN_RING_SPACING_PX * scale.seconds_per_px)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(get_color("text"), 1))
        painter.setBrush(get_color("field"))
        for index in order[np.unique(columns, return_index=True)[1]]:
            y = lane.top() + _RING_RADIUS_PX + (1 - scores[index]) * (lane.height() - 2 * _RING_RADIUS_PX)
            painter.drawEllipse(QPointF(scale.time_to_x(times_s[index]), y), _RING_RADIUS_PX, _RING_RADIUS_PX)
        painter.restore()

    def _paint_filmstrip(self, painter: QPainter, scale: TimeScale) -> None:
        """Paint thumbnails on a fixed time grid, so that panning reuses cached ones."""
        recording, parameters_key = self.view_model.recording, self.view_model.parameters.cache_key
        width, height = recording.segments[0].video.frame_size
        min_width_px = min(max((FILMSTRIP_HEIGHT_PX - 4) * width / height, 24), 96) + 2
        interval_s = 2 ** (math.ceil(2 * math.log2(min_width_px * scale.seconds_per_px)) / 2)
        size_px = round(96 * painter.device().devicePixelRatioF())
        for slot in reversed(range(int(scale.start_s // interval_s), int(scale.end_s // interval_s) + 1)):
            middle_s = (slot + 0.5) * interval_s
            if not (segments := recording.list_segments_between(slot * interval_s, (slot + 1) * interval_s)):
                continue
            segment = next((candidate for candidate in segments if candidate.end_s > middle_s), segments[-1])
            time_s = max(segment.start_s, min(middle_s, segment.end_s - 0.1))
            key = segment.video.file_id, round(time_s - segment.start_s, 2), parameters_key
            image = self._thumbnails.get_or_request(
                key,
                lambda p, t=time_s: p.get_frame_thumbnail(recording, t, size_px, interval_s / 2),  # type: ignore[misc]
            )
            left, right = (round(scale.time_to_x(edge * interval_s)) for edge in (slot, slot + 1))
            draw_fitted_image(
                painter,
                QRect(left, RULER_HEIGHT_PX + 1, right - left - 1, FILMSTRIP_HEIGHT_PX - 4),
                image,
                should_crop=True,
            )

    def _paint_unanalyzed(self, painter: QPainter, scale: TimeScale, height: int) -> None:
        """Hatch the intervals that were not recorded, not scanned or unreadable."""
        for interval in self.view_model.unanalyzed_intervals:
            if interval.end_s < scale.start_s or interval.start_s > scale.end_s:
                continue
            left, right = (
                max(scale.time_to_x(interval.start_s), GUTTER_WIDTH_PX),
                min(scale.time_to_x(interval.end_s), GUTTER_WIDTH_PX + scale.width_px),
            )
            top = RULER_HEIGHT_PX if interval.cause == NO_FOOTAGE else RULER_HEIGHT_PX + FILMSTRIP_HEIGHT_PX
            area = QRectF(left, top, max(2.0, right - left), height - top - 2).toRect()
            color = "faint" if interval.cause == NOT_SCANNED else "warning"
            painter.fillRect(area, get_color("window" if area.width() > 5 else color))
            painter.fillRect(area, QBrush(get_color(color, 70), Qt.BrushStyle.BDiagPattern))
            if area.width() > 66:
                draw_text(
                    painter,
                    area,
                    interval.cause.capitalize(),
                    "text",
                    11,
                    alignment=Qt.AlignmentFlag.AlignHCenter,
                )

    def _paint_ruler(self, painter: QPainter, scale: TimeScale) -> None:
        painter.setPen(get_color("edge"))
        boundary_xs = {
            round(scale.time_to_x(s.start_s))
            for s in self.view_model.recording.list_segments_between(scale.start_s, scale.end_s)
            if s.is_contiguous
        }
        for x in boundary_xs if len(boundary_xs) < scale.width_px / 8 else ():
            painter.drawLine(
                x, RULER_HEIGHT_PX + FILMSTRIP_HEIGHT_PX - 2, x, RULER_HEIGHT_PX + FILMSTRIP_HEIGHT_PX + 3
            )
        painter.setFont(create_font(11))
        for time_s, text in self._generate_ticks(scale):
            x = round(scale.time_to_x(time_s))
            painter.setPen(get_color("faint"))
            painter.drawLine(x, 4, x, RULER_HEIGHT_PX - 1)
            painter.setPen(get_color("muted"))
            painter.drawText(QPointF(x + 4, 12), text)

    def _generate_ticks(self, scale: TimeScale) -> Iterator[tuple[float, str]]:
        """Yield the media time and label of each ruler tick, aligned to local time if that is known."""
        recording, min_interval_s = self.view_model.recording, _MIN_TICK_SPACING_PX * scale.seconds_per_px
        interval_s = next(
            (step for step in _TICK_INTERVALS_S if step >= min_interval_s),
            math.ceil(min_interval_s / 86400) * 86400,
        )
        start_timestamp, end_timestamp = (
            recording.to_timestamp(scale.start_s),
            recording.to_timestamp(scale.end_s),
        )
        if start_timestamp is None or end_timestamp is None:
            for tick_index in range(int(scale.start_s // interval_s), int(scale.end_s // interval_s) + 1):
                yield tick_index * interval_s, format_time(tick_index * interval_s, int(interval_s < 1))
            return
        offset = datetime.fromtimestamp(start_timestamp).astimezone().utcoffset()
        utc_offset_s = offset.total_seconds() if offset else 0.0
        for tick_index in range(
            int((start_timestamp + utc_offset_s) // interval_s),
            int((end_timestamp + utc_offset_s) // interval_s) + 1,
        ):
            timestamp = tick_index * interval_s - utc_offset_s
            text = format_timestamp(timestamp + 1e-3, "%H:%M:%S.%f")[
                : 5 if interval_s >= 60 else 8 if interval_s >= 1 else 10
            ]
            yield (
                recording.to_media_time(timestamp),
                format_timestamp(timestamp, "%a %d %b") if text == "00:00" else text,
            )

    def _paint_events(self, painter: QPainter, scale: TimeScale, top: int) -> None:
        """Paint a filled bar for each event, or an outline if its verdict is `false`."""
        events = self.view_model.events
        visible_indices = np.flatnonzero(
            (self._event_ends_s >= scale.start_s) & (self._event_starts_s <= scale.end_s)
        )
        columns = ((self._event_starts_s[visible_indices] - scale.start_s) / scale.seconds_per_px / 3).astype(
            int
        )
        # Of the events that start in the same three pixels, draw only the longest.
        order = np.argsort(
            self._event_starts_s[visible_indices] - self._event_ends_s[visible_indices], kind="stable"
        )
        for index in visible_indices[order][np.unique(columns[order], return_index=True)[1]].tolist():
            event = events[index]
            left = max(scale.time_to_x(event.start_s), GUTTER_WIDTH_PX - 4)
            bar = QRectF(
                left, top + 1, max(5.0, scale.time_to_x(event.end_s) - left), EVENT_LANE_HEIGHT_PX - 5
            ).toRect()
            color = get_kind_color(event.kind)
            painter.fillRect(bar, color)
            if event.verdict == "false":
                painter.fillRect(bar.adjusted(1, 1, -1, -1), get_color("panel"))
            if bar.width() > 44:
                text = format_kind(event.kind) + (" (marked)" if event.is_mark else "")
                text_color = color.name() if event.verdict == "false" else "black"
                draw_text(painter, bar.adjusted(6, 0, -2, 0), text, text_color, 10, True)
