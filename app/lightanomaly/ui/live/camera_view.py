"""A camera's preview with person boxes and status overlays."""

from collections.abc import Sequence
from datetime import datetime

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter

from lightanomaly.incidents.models import Incident, get_utc_now
from lightanomaly.live.api.snapshots import CameraSnapshot, LastPreview, PreviewImage
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import (
    capitalize_first,
    format_incident_title,
    format_local_time,
    get_camera_status,
)
from lightanomaly.ui.theme import get_color
from lightanomaly.ui.widgets.frame_view import BoxOverlay, draw_chip
from lightanomaly.ui.widgets.zoom_view import ZoomView
from lightanomaly.vision.kinds import format_kind

_STALE_IMAGE_STATES = ("connecting", "offline", "frozen", "covered", "failed")
_SIZE_QUANTUM_PX = 16
"""The requested preview size is rounded up to a multiple of this."""
_LABEL_TIMEOUT_S = 45.0
"""Time after an event's end at which its label is removed, as the box may be another person by then."""
_MAX_LABELED_ALARM_COUNT = 16
_MIN_MATCH_OVERLAP = 0.2
"""Overlap ratio above which a tracked box is matched to an alarm's box."""


def _compute_overlap_ratio(box_a: Sequence[float], box_b: Sequence[float]) -> float:
    """Return the intersection area of two boxes divided by the area of the smaller."""
    intersection = max(0, min(box_a[2], box_b[2]) - max(box_a[0], box_b[0])) * max(
        0, min(box_a[3], box_b[3]) - max(box_a[1], box_b[1])
    )
    return intersection / max(1e-9, min((box[2] - box[0]) * (box[3] - box[1]) for box in (box_a, box_b)))


class CameraView(ZoomView):
    """Frame view bound to one camera."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        self._preview: PreviewImage | LastPreview | None = None
        self._preview_time: datetime | None = None
        self._track_id_by_alarm: dict[str, int] = {}
        self.camera: CameraSnapshot | None = None
        self.alarm_title = ""

    def show_camera(self, camera: CameraSnapshot, alarms: Sequence[Incident]) -> None:
        """Update the status and overlays. `alarms` are the unacknowledged alarms of `camera`."""
        if self.camera is None or camera.id != self.camera.id:
            self._preview = self._preview_time = None
            self.set_image(None)
            self.set_zoom()
        self.camera = camera
        self.set_alarm(bool(alarms))
        self._set_and_repaint("alarm_title", format_incident_title(alarms[0]) if alarms else "")
        if camera.state in _STALE_IMAGE_STATES:
            status = get_camera_status(camera)
            detail = capitalize_first(camera.cause)
            if camera.state == "offline":
                self._fetch_last_preview(camera.id)
                if self._preview_time:
                    detail += f"\nPicture from {format_local_time(self._preview_time)}"
            self.set_notice(status.text, detail, status.icon_name)
        else:
            self.set_notice()
        # Overlays are repainted with the next frame. Repaint now only if no frame is expected soon.
        overlays = self._create_overlays(camera, alarms[:_MAX_LABELED_ALARM_COUNT])
        if camera.state in ("paused", "ended") or camera.node:
            self.set_overlays(overlays)
        self.overlays = overlays

    def fetch_preview(self) -> None:
        """Show the latest preview and request the next. Call at the display rate, only while visible."""
        if self.camera:
            max_size_px = -(-self.get_display_size_px() // _SIZE_QUANTUM_PX) * _SIZE_QUANTUM_PX
            preview = self._context.engine.get_preview(self.camera.id, max_size_px)
            if preview is not None and preview is not self._preview:
                self._preview, self._preview_time = preview, get_utc_now()
                self.set_image(preview.rgb)

    def _fetch_last_preview(self, camera_id: str) -> None:
        """Show an offline camera's last frame, because no previews are fetched while the view is hidden."""
        if (preview := self._context.engine.get_last_preview(camera_id)) and preview is not self._preview:
            self._preview, self._preview_time = preview, preview.received_at
            self.set_image(preview.rgb)

    def paint_foreground(self, painter: QPainter) -> None:
        """Draw the zoom factor and the alarm title."""
        super().paint_foreground(painter)
        if self.alarm_title:
            bounds = QRectF(self.rect().adjusted(8, 8, -8, -8))
            draw_chip(
                painter, QPointF(), f"ALARM: {self.alarm_title}", get_color("alarm_fill"), bounds, "bell"
            )

    def _create_overlays(self, camera: CameraSnapshot, alarms: Sequence[Incident]) -> tuple[BoxOverlay, ...]:
        """Return one overlay per person. An alarm labels its track until acknowledged or timed out."""
        labels = {
            tracked_box.track: format_kind(kind)
            for tracked_box in camera.sightings
            for kind, threshold in camera.thresholds.items()
            if camera.kind_duty.get(kind, camera.duty) == "armed"
            and tracked_box.scores.get(kind, 0) >= threshold
        }
        self._track_id_by_alarm = {
            alarm.id: self._track_id_by_alarm[alarm.id]
            for alarm in alarms
            if alarm.id in self._track_id_by_alarm
        }
        for alarm in reversed(alarms):
            playback = camera.playback
            age_s = (
                playback.position_s - alarm.media_s
                if playback
                else (get_utc_now() - alarm.at).total_seconds()
            )
            if not -0.5 < age_s < alarm.duration_s + _LABEL_TIMEOUT_S:
                continue
            if alarm.id not in self._track_id_by_alarm and camera.sightings:
                best_match = max(
                    camera.sightings,
                    key=lambda tracked_box: _compute_overlap_ratio(tracked_box.box, alarm.box),
                )
                self._track_id_by_alarm[alarm.id] = (
                    best_match.track
                    if _compute_overlap_ratio(best_match.box, alarm.box) > _MIN_MATCH_OVERLAP
                    else -1
                )
            labels[self._track_id_by_alarm.get(alarm.id, -1)] = format_incident_title(alarm)
        return tuple(
            BoxOverlay(item.box, labels.get(item.track, ""), item.track in labels)
            for item in camera.sightings
        )
