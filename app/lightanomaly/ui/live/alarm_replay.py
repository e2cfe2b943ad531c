"""Loops the video around an alarm, zoomed on the person."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QHideEvent, QImage, QShowEvent
from PySide6.QtWidgets import QCheckBox, QFrame

from lightanomaly.incidents.models import Incident, get_utc_now
from lightanomaly.live.api.interface import EngineInterface, LocalEngineInterface
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import format_incident_time, format_incident_title
from lightanomaly.ui.incidents.clip_player import ClipPlayer
from lightanomaly.ui.live.tile import CAPTION_HEIGHT_PX
from lightanomaly.ui.theme import create_font
from lightanomaly.ui.widgets.controls import create_hbox, create_icon_button, create_vbox, wrap_in_widget
from lightanomaly.ui.widgets.text import ElidedLabel, Label
from lightanomaly.ui.workers import BackgroundWorker, run_in_background
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SeekableSource
from lightanomaly.vision.zones import Zone

_LEAD_UP_S = 3.0
_POST_ALARM_S = 3.0
_MAX_LEAD_UP_S = 6.0
"""The loop starts at a keyframe, which needs no decoding ahead, if one is at most this long before."""
_POLL_INTERVAL_MS = 100


class _ReplayVideo(NamedTuple):
    """Video that contains an alarm. Times are the source's media times."""

    open_source: Callable[[], SeekableSource]
    start_s: float
    alarm_s: float
    privacy_zones: tuple[Zone, ...] = ()
    is_complete: bool = True
    """False if the video after the alarm had not arrived yet."""


def _load_video(
    local_engine: LocalEngineInterface, engine: EngineInterface, incident: Incident
) -> _ReplayVideo | None:
    """Return the alarm's video from the rewind buffer, or else from its clip. None if it has neither."""
    timestamp, age_s = incident.at.timestamp(), (get_utc_now() - incident.at).total_seconds()
    recording = local_engine.get_rewind_recording(
        incident.camera_id, timestamp - _LEAD_UP_S, timestamp + _POST_ALARM_S
    )
    if incident.clip in ("whole", "partial") and (not recording or recording.gops[0].is_thinned):
        path = engine.get_clip_path(incident.id)
        alarm_s = incident.clip_alarm_s
        return (
            _ReplayVideo(partial(FileSource, path), max(0, alarm_s - _LEAD_UP_S), alarm_s) if path else None
        )
    if not recording:
        return None
    alarm_s = recording.to_position(incident.at)
    start_s = 0.0 if alarm_s <= _MAX_LEAD_UP_S else alarm_s - _LEAD_UP_S
    return _ReplayVideo(
        recording.open_source, start_s, alarm_s, recording.privacy_zones, age_s > _POST_ALARM_S
    )


class AlarmReplay(QFrame):
    """Plays the current alarm while visible. It shows the alarm's snapshot until there is video."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.setObjectName("replay")
        self._context, selection = context, context.alarm_selection
        self.incident: Incident | None = None
        self._video: _ReplayVideo | None = None
        self._load_worker: BackgroundWorker | None = None
        self.player = ClipPlayer("No video of this alarm")
        self.player.transport.hide()
        self.player.failed.connect(self.player.view.set_placeholder)
        self.title_label, self.offset_label, self.index_label = ElidedLabel(), Label(role="muted"), Label()
        self.title_label.setFont(create_font(12, bold=True))
        self.older_button = create_icon_button(
            "previous", "Earlier alarm", lambda: selection.step_incident(1)
        )
        self.newer_button = create_icon_button("next", "Later alarm", lambda: selection.step_incident(-1))
        self.single_checkbox = QCheckBox("Only this")
        self.single_checkbox.setToolTip("Acknowledge or classify this alarm, and not the others of its row")
        self.single_checkbox.clicked.connect(lambda is_checked: selection.set_whole_group(not is_checked))
        for widget in (self.offset_label, self.index_label, self.single_checkbox):
            widget.setFont(create_font(12))
        for control in (self.older_button, self.newer_button, self.single_checkbox):
            control.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._stepper = wrap_in_widget(
            create_hbox(
                self.older_button, self.index_label, self.newer_button, 6, self.single_checkbox, spacing=2
            )
        )
        caption = wrap_in_widget(
            create_hbox(
                8,
                self.title_label,
                self.offset_label,
                self._stepper,
                8,
                spacing=6,
                stretch_item=self.title_label,
            )
        )
        caption.setFixedHeight(CAPTION_HEIGHT_PX)
        self.setLayout(create_vbox(self.player, caption, spacing=0, stretch_item=self.player))
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._poll_player)
        self.hide()

    def show_incident(self, incident: Incident | None) -> None:
        """Loop `incident`, which is the selection's current one. None hides the widget."""
        previous, self.incident = self.incident, incident
        is_new = not (incident and previous and incident.id == previous.id)
        if is_new and (incident or previous):
            self._stop_playback()
        if incident:
            self._update_caption(incident)
            self._update_privacy_zones()
            if is_new:
                self.player.view.zoom_to_box(incident.box)
            # A node's alarm has video only once its clip is written.
            if self.isVisible() and (
                is_new or (previous and not self._video and incident.clip != previous.clip)
            ):
                self._load_video()
        self.setVisible(incident is not None)

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()
        self._load_video()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()
        self._stop_playback()

    def _update_caption(self, incident: Incident) -> None:
        selection = self._context.alarm_selection
        count = len(group.incidents) if (group := selection.current_group) else 1
        self.title_label.setText(
            f"Replay: {format_incident_title(incident)}, {format_incident_time(incident)}"
        )
        self._stepper.setVisible(count > 1 and len(selection.selected_keys) <= 1)
        self.index_label.setText(f"{count - selection.current_index:,} of {count:,}")
        self.single_checkbox.setChecked(not selection.is_whole_group)

    def _update_privacy_zones(self) -> None:
        camera = self._context.cameras.get(self.incident.camera_id) if self.incident else None
        recorded_zones = self._video.privacy_zones if self._video else ()
        self.player.set_privacy_zones((*recorded_zones, *(camera.watch.zones if camera else ())))

    def _stop_playback(self) -> None:
        if self._load_worker:
            self._load_worker.cancel()
        self._load_worker = self._video = None
        self.player.stop()
        self.player.view.set_image(None)
        self.offset_label.clear()

    def _load_video(self) -> None:
        if not (incident := self.incident):
            return
        if self._load_worker:
            self._load_worker.cancel()
        local_engine, engine = self._context.local_engine, self._context.engine
        self.player.view.set_placeholder("")
        self._load_worker = run_in_background(
            self, lambda: _load_video(local_engine, engine, incident), self._play_video, self._on_load_failed
        )

    def _on_load_failed(self, error_message: str) -> None:
        self._play_video(None)
        self.player.view.set_placeholder(error_message)

    def _play_video(self, video: _ReplayVideo | None) -> None:
        self._load_worker, self._video = None, video
        if video:
            self._update_privacy_zones()
            self.player.open_source(video.open_source, video.start_s)
        else:
            self.player.view.set_placeholder("No video of this alarm")
            self._load_snapshot()

    def _load_snapshot(self) -> None:
        if incident := self.incident:
            engine = self._context.engine
            self._load_worker = run_in_background(
                self,
                lambda: QImage.fromData(engine.get_incident_snapshot(incident.id) or b""),
                self._show_snapshot,
            )

    def _show_snapshot(self, image: QImage) -> None:
        self._load_worker = None
        if not image.isNull():
            self.player.view.set_image(image)
            self.offset_label.setText("Still picture")

    def _poll_player(self) -> None:
        if self._load_worker:
            return
        if not (video := self._video):
            if self.incident and self.incident.node and self.player.view.image is None:
                self._load_snapshot()
            return
        offset_s = self.player.position_s - video.alarm_s
        self.offset_label.setText(f"{offset_s:+.1f} s".replace("-", "−"))
        if offset_s >= _POST_ALARM_S or self.player.has_ended:
            if video.is_complete:
                self.player.play_from(video.start_s)
            else:
                self._load_video()
