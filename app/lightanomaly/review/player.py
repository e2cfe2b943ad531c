"""Plays a multi-file recording on a background thread, and renders each frame with its SG3I."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lightanomaly.scan.process_pool import count_usable_cores
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.file.recording import Recording
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.playback import PlaybackController, PlaybackSink
from lightanomaly.vision.detections import Image
from lightanomaly.vision.sg3i import stack_frames
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_SG3I_INTERVAL_S = 0.1
"""Time between the three frames of the displayed SG3I."""
_SG3I_SIZE_PX = 400
_MAX_DECODER_THREAD_COUNT = 4
_JOIN_TIMEOUT_S = 5.0
_log = logging.getLogger(__name__)


class DisplayedFrame(NamedTuple):
    """Privacy-masked images of the frame at `time_s`, or the reason why there are none."""

    time_s: float
    rgb: Image | None = None
    sg3i: Image | None = None
    error_message: str = ""


class RecordingPlayer(PlaybackSink):
    """Send commands to `controller` from any thread, and poll `displayed_frame` for a new object."""

    def __init__(self, recording: Recording) -> None:
        self.controller = PlaybackController(self, recording.duration_s, can_drop_frames=True)
        self.displayed_frame: DisplayedFrame | None = None
        self.max_size_px = 960
        self.zones: Sequence[Zone] = ()
        self.skip_policy: Callable[[float], float] = lambda time_s: time_s
        """Maps a media time to the time at which to continue playing, in order to skip static intervals."""
        self._source = ConcatSource(recording, min(count_usable_cores(), _MAX_DECODER_THREAD_COUNT))
        self._recent_frames: deque[VideoFrame] = deque()
        self._thread = threading.Thread(target=self._run_playback, name="review player", daemon=True)
        self._thread.start()

    def set_recording(self, recording: Recording) -> None:
        """Replace the recording with one on the same timeline. Its files are used from the next seek."""
        self._source.recording, self.controller.duration_s = recording, recording.duration_s

    def close(self, should_wait: bool = True) -> None:
        """Stop the playback thread, and join it if `should_wait`."""
        self.controller.stop()
        self._thread.join(_JOIN_TIMEOUT_S if should_wait else 0)

    def get_preroll_start(self, time_s: float) -> float:
        """Include the two earlier frames of the SG3I, unless a gap separates them from `time_s`."""
        return max(time_s - 2 * _SG3I_INTERVAL_S, self._source.recording.get_contiguous_interval(time_s)[0])

    def get_skip_target(self, time_s: float) -> float:
        """Apply `skip_policy`."""
        return self.skip_policy(time_s)

    def on_seek(self) -> None:
        """Discard the frames that were kept for the SG3I."""
        self._recent_frames.clear()

    def observe_frame(self, frame: VideoFrame) -> None:
        """Keep `frame` for as long as an SG3I may need it."""
        recent_frames = self._recent_frames
        if frame.is_discontinuity:
            recent_frames.clear()
        recent_frames.append(frame)
        while len(recent_frames) > 1 and recent_frames[1].time_s <= frame.time_s - 2 * _SG3I_INTERVAL_S:
            recent_frames.popleft()

    def present_frame(self, frame: VideoFrame) -> None:
        """Render `frame` and its SG3I into `displayed_frame`."""
        self.observe_frame(frame)
        candidates = [recent_frame for recent_frame in self._recent_frames if recent_frame.size == frame.size]
        sample_times_s = [frame.time_s - lag_count * _SG3I_INTERVAL_S for lag_count in (2, 1, 0)]
        gray_images = [
            min(candidates, key=lambda candidate: abs(candidate.time_s - time_s)).to_gray(_SG3I_SIZE_PX)
            for time_s in sample_times_s
        ]
        self.displayed_frame = DisplayedFrame(
            frame.time_s,
            apply_privacy_masks(frame.to_rgb(self.max_size_px), self.zones),
            apply_privacy_masks(stack_frames(gray_images), self.zones),
        )

    def on_end(self) -> None:
        """Raise UserError if the last seek gave no frame."""
        if not self._recent_frames:
            raise UserError("No frame can be decoded at this position")

    def on_error(self, error: Exception) -> None:
        """Display the error, and close the file so that the next seek reopens it."""
        if not isinstance(error, UserError):
            _log.error("Playback failed", exc_info=error)
        self.displayed_frame = DisplayedFrame(self.controller.position_s, error_message=str(error))
        self._source.close()

    def _run_playback(self) -> None:
        with self._source:
            self.controller.run(self._source)
