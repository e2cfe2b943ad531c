"""Plays alarm and fault sounds, and monitors the audio output."""

import time

from PySide6.QtCore import QObject, QTimer, Signal

from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.notifications import sound
from lightanomaly.ui.workers import BackgroundWorker, is_cancelled, run_in_background

REPEAT_INTERVALS_S: dict[sound.SoundName, float] = {"alarm": 3.0, "fault": 15.0}
_PROBE_INTERVAL_MS = 20_000
_FIRST_PROBE_DELAY_MS = 400


class AlarmSoundPlayer(QObject):
    """Repeats the alarm or fault sound until it is acknowledged. A notice sounds once."""

    audio_error_changed = Signal(str)
    """Why sound is inaudible; empty if the audio output works."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._next_play_times: dict[sound.SoundName, float] = {}
        self._played_notice_ids: set[str] = set()
        self._playback_worker: BackgroundWorker | None = None
        self._probe_timer = QTimer(self, interval=_FIRST_PROBE_DELAY_MS)
        self._probe_timer.timeout.connect(self._probe_audio_output)
        self._probe_timer.start()

    def apply_state(self, state: EngineState) -> None:
        """Start, repeat or cancel the sound that `state` requires."""
        faults = [fault for fault in state.faults if not fault.acknowledged]
        notice_ids = {fault.id for fault in faults if fault.quiet}
        has_new_notice, self._played_notice_ids = bool(notice_ids - self._played_notice_ids), notice_ids
        sound_name: sound.SoundName | None = None
        if not state.muted_s:
            sound_name = "alarm" if state.alarms else "fault" if len(faults) > len(notice_ids) else None
        if state.muted_s or (self._next_play_times and sound_name not in self._next_play_times):
            self._cancel_playback()
        if sound_name and time.monotonic() >= self._next_play_times.get(sound_name, 0):
            self._next_play_times = {sound_name: time.monotonic() + REPEAT_INTERVALS_S[sound_name]}
            self._play_sound(sound_name)
        elif has_new_notice and not sound_name and not state.muted_s:
            self._play_sound("fault")

    def stop(self) -> None:
        """Cancel playback and stop probing the audio output."""
        self._probe_timer.stop()
        self._cancel_playback()

    def _cancel_playback(self) -> None:
        self._next_play_times = {}
        if self._playback_worker:
            self._playback_worker.cancel()
            self._playback_worker = None

    def _play_sound(self, name: sound.SoundName) -> None:
        self._playback_worker = run_in_background(
            self, lambda: sound.play_sound(name, is_cancelled), on_error=self.audio_error_changed.emit
        )

    def _probe_audio_output(self) -> None:
        self._probe_timer.setInterval(_PROBE_INTERVAL_MS)
        emit_error = self.audio_error_changed.emit
        run_in_background(
            self,
            sound.diagnose_audio_output,
            lambda error_message: emit_error(error_message or ""),
            emit_error,
        )
