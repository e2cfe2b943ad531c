"""Playback state machine: play, pause, seek, frame stepping and speed over a `SeekableSource`."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain

from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.source import SeekableSource

_MAX_LATENESS_S = 0.25
"""Lateness above which playback seeks ahead or resets its clock, and does not catch up frame by frame."""
_MIN_PRESENT_INTERVAL_S = 1 / 32
"""Limits presentation to about the rate at which the window polls, if frames may be dropped."""
_MIN_SKIPPED_GAP_S = 2.0
"""A longer gap before a discontinuity takes no playback time, if frames may be dropped."""
_IDLE_INTERVAL_S = 0.25
"""Maximum time between two calls of `PlaybackSink.on_idle` while the controller waits."""
_STEP_BACK_S = 2e-3
"""Seeking this far before a frame selects the previous frame, at any rate below 500 frames per second."""
_TIME_TOLERANCE_S = 1e-4
"""Absorbs floating-point error when a seek target is compared with a frame's time."""


class PlaybackSink(ABC):
    """Receives the frames of a `PlaybackController`. Every method is called on the playback thread."""

    @abstractmethod
    def present_frame(self, frame: VideoFrame) -> None:
        """Handle the frame that is due now. May block, to apply backpressure."""

    def observe_frame(self, frame: VideoFrame) -> None:  # noqa: B027
        """Handle a frame that was decoded but not presented: a pre-roll frame or a dropped one."""

    def get_preroll_start(self, time_s: float) -> float:
        """Return the media time from which the sink needs to observe frames before it presents `time_s`."""
        return time_s

    def get_skip_target(self, time_s: float) -> float:
        """Return the media time at which to continue playing from `time_s`; a later one causes a seek."""
        return time_s

    def on_seek(self) -> None:  # noqa: B027
        """Discard state that depends on earlier frames. Called before each read from a new position."""

    def on_idle(self) -> None:  # noqa: B027
        """Do deferred work. Called before each wait, periodically during it, and after `wake_sink`."""

    def on_end(self) -> None:  # noqa: B027
        """Handle the end of the source."""

    def on_error(self, error: Exception) -> None:
        """Handle a failed read. The default re-raises `error`; otherwise playback pauses until a command."""
        raise error


class PlaybackController:
    """Paces the frames of a source into a sink. One thread calls `run`; any thread may send commands.

    It is paused, and reads nothing, until the first `seek`.
    """

    def __init__(self, sink: PlaybackSink, duration_s: float | None, *, can_drop_frames: bool) -> None:
        """Create a paused controller.

        Args:
            sink: Receiver of the frames.
            duration_s: Upper limit of seek targets, or None while it is unknown.
            can_drop_frames: True holds the speed by dropping frames and seeking ahead. False presents every
                frame, more slowly than the speed if the decoder or the sink cannot keep up.
        """
        self.duration_s = duration_s
        self._sink, self._can_drop_frames = sink, can_drop_frames
        self._condition = threading.Condition()
        self._is_playing = self._is_at_end = self._has_failed = self._is_stopping = False
        self._speed = 1.0
        self._position_s = 0.0
        self._seek_target_s: float | None = None
        self._pending_step_count = 0
        self._clock_anchor: tuple[float, float] | None = None
        """A `time.monotonic()` value, and the media time that was due then."""
        self._presented_at_s = 0.0

    @property
    def position_s(self) -> float:
        """Target of the pending seek, or else the media time of the presented frame."""
        target_s = self._seek_target_s
        return self._position_s if target_s is None else target_s

    @property
    def speed(self) -> float:
        """Seconds of media time per second of wall time."""
        return self._speed

    @property
    def is_playing(self) -> bool:
        """False while paused, at the end of the source and after an error."""
        return self._is_playing

    @property
    def has_ended(self) -> bool:
        """Whether the last frame has been presented and no seek is pending."""
        return self._is_at_end and self._seek_target_s is None

    @property
    def is_interrupted(self) -> bool:
        """Whether a stop, seek or backward step is pending. A blocked sink should return when it is."""
        return self._is_stopping or self._seek_target_s is not None or self._pending_step_count < 0

    def set_playing(self, is_playing: bool) -> None:
        """Play or pause. Playing restarts a source that has ended, and retries one that has failed."""
        with self._condition:
            if is_playing and self._seek_target_s is None and (self._is_at_end or self._has_failed):
                self._seek_target_s = 0.0 if self._is_at_end else self._position_s
            self._is_playing, self._clock_anchor = is_playing, None
            self._condition.notify()

    def seek(self, time_s: float) -> None:
        """Move to the frame that is displayed at `time_s`, clamped to the duration."""
        with self._condition:
            self._seek_target_s, self._pending_step_count = self._clamp_time(time_s), 0
            self._condition.notify()

    def step_frames(self, frame_count: int) -> None:
        """Pause and move by `frame_count` frames, backward if it is negative."""
        with self._condition:
            self._is_playing = False
            self._pending_step_count += frame_count
            self._condition.notify()

    def set_speed(self, speed: float) -> None:
        """Set the seconds of media time that are played per second of wall time."""
        with self._condition:
            self._speed, self._clock_anchor = speed, None
            self._condition.notify()

    def wake_sink(self) -> None:
        """Interrupt the current wait, so that `PlaybackSink.on_idle` is called promptly."""
        with self._condition:
            self._condition.notify()

    def stop(self) -> None:
        """Make `run` return. Does not wait for it."""
        with self._condition:
            self._is_stopping = True
            self._condition.notify()

    def run(self, source: SeekableSource) -> None:
        """Execute commands on `source` until `stop` is called. The caller closes `source`."""
        while (start_s := self._wait_for_seek()) is not None:
            try:
                self._play_from(source, start_s)
            except Exception as error:
                with self._condition:
                    self._has_failed = True
                    self._pause_unless_seeking()
                self._sink.on_error(error)

    def _clamp_time(self, time_s: float) -> float:
        return max(0.0, min(time_s, self.duration_s or time_s))

    def _pause_unless_seeking(self) -> None:
        self._is_playing &= self._seek_target_s is not None

    def _wait_for_seek(self) -> float | None:
        """Block until a seek or backward step is pending. Return its target, or None after `stop`."""
        while True:
            self._sink.on_idle()
            with self._condition:
                if self._is_stopping:
                    return None
                if self._seek_target_s is None:
                    # There is no frame to step forward to, and none before the first.
                    self._pending_step_count = min(self._pending_step_count, 0)
                    if self._pending_step_count:
                        self._seek_target_s = max(0.0, self._position_s - _STEP_BACK_S)
                        self._pending_step_count = self._pending_step_count + 1 if self._seek_target_s else 0
                if self._seek_target_s is not None:
                    self._is_at_end = self._has_failed = False
                    self._position_s, self._seek_target_s = self._seek_target_s, None
                    self._clock_anchor = None
                    return self._position_s
                self._condition.wait(_IDLE_INTERVAL_S)

    def _play_from(self, source: SeekableSource, start_s: float) -> None:
        """Present frames from `start_s` until the source ends or a command interrupts."""
        while (catch_up_s := self._play_frames(self._read_from(source, start_s))) is not None:
            # Decoding is too slow for the speed. Resuming at a keyframe costs only the pre-roll.
            keyframe_s = source.find_keyframe_before(catch_up_s)
            preroll_s = catch_up_s - self._sink.get_preroll_start(catch_up_s)
            start_s = keyframe_s + preroll_s if keyframe_s > self._position_s else catch_up_s

    def _read_from(self, source: SeekableSource, start_s: float) -> Iterator[VideoFrame]:
        """Pass the pre-roll to the sink, and return the frames from the one displayed at `start_s`."""
        self._sink.on_seek()
        frames = source.read_frames(self._sink.get_preroll_start(start_s))
        if (current_frame := next(frames, None)) is None:
            return frames
        for next_frame in frames:
            if next_frame.time_s > start_s + _TIME_TOLERANCE_S:
                return chain([current_frame, next_frame], frames)
            self._sink.observe_frame(current_frame)
            current_frame = next_frame
        return iter([current_frame])

    def _play_frames(self, frames: Iterator[VideoFrame]) -> float | None:
        """Present the first frame at once and the others when due. Return a seek target if running late."""
        if first_frame := next(frames, None):
            self._present_frame(first_frame)
        dropped_frame = None
        for frame in frames:
            if dropped_frame and not self._is_playing:
                self._present_frame(dropped_frame)
            if (lateness_s := self._wait_until_due(frame)) is None:
                return None
            if lateness_s > _MAX_LATENESS_S and self._can_seek_ahead:
                return self._clamp_time(frame.time_s + lateness_s * self._speed)
            is_throttled = time.monotonic() - self._presented_at_s < _MIN_PRESENT_INTERVAL_S
            dropped_frame = frame if self._can_drop_frames and self._is_playing and is_throttled else None
            if dropped_frame:
                self._sink.observe_frame(frame)
            else:
                self._present_frame(frame)
        if dropped_frame:
            self._present_frame(dropped_frame)
        if not self.is_interrupted:
            self._sink.on_end()
            with self._condition:
                self._is_at_end = True
                self._pause_unless_seeking()
        return None

    @property
    def _can_seek_ahead(self) -> bool:
        return self._can_drop_frames and self._speed > 1

    def _present_frame(self, frame: VideoFrame) -> None:
        self._position_s = frame.time_s
        self._sink.present_frame(frame)
        self._presented_at_s = time.monotonic()

    def _wait_until_due(self, frame: VideoFrame) -> float | None:
        """Block until `frame` is due. Return its lateness in seconds, or None if a command interrupts."""
        while True:
            self._sink.on_idle()
            with self._condition:
                if self.is_interrupted:
                    return None
                if self._pending_step_count:
                    self._pending_step_count -= 1
                    return 0.0
                if not self._is_playing:
                    self._condition.wait(_IDLE_INTERVAL_S)
                elif (target_s := self._sink.get_skip_target(frame.time_s)) > frame.time_s:
                    self._seek_target_s = self._clamp_time(target_s)
                    self._is_playing = self._seek_target_s != self.duration_s
                elif (delay_s := self._compute_delay(frame)) > 0:
                    self._condition.wait(min(delay_s, _IDLE_INTERVAL_S))
                else:
                    return -delay_s

    def _compute_delay(self, frame: VideoFrame) -> float:
        """Return the wall time in seconds until `frame` is due; negative if it is late."""
        now_s = time.monotonic()
        is_after_gap = frame.is_discontinuity and frame.time_s - self._position_s > _MIN_SKIPPED_GAP_S
        if is_after_gap and self._can_drop_frames:
            self._clock_anchor = now_s, frame.time_s
        anchor_wall_s, anchor_media_s = self._clock_anchor = self._clock_anchor or (now_s, self._position_s)
        delay_s = anchor_wall_s + (frame.time_s - anchor_media_s) / self._speed - now_s
        if delay_s < -_MAX_LATENESS_S and not self._can_seek_ahead:
            self._clock_anchor = now_s, frame.time_s
        return delay_s
