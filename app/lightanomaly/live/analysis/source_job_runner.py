"""Connects the pipeline of one source to the verifier that all sources share."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from lightanomaly.inference.verifier.jobs import JobPriority, JobRunner
from lightanomaly.video.frame import VideoFrame

T = TypeVar("T")
_MAX_RETAINED_FRAME_COUNT = 6


class SourceJobRunner:
    """A `JobRunner` that wakes the source's processor for each result, and keeps frames for snapshots."""

    def __init__(self, shared_runner: JobRunner, is_live: bool) -> None:
        self.shared_runner, self._is_live = shared_runner, is_live
        self.on_job_done: Callable[[], None] = lambda: None
        """Called on any thread."""
        self.current_frame: VideoFrame | None = None
        self._submission_frames: deque[VideoFrame] = deque(maxlen=_MAX_RETAINED_FRAME_COUNT)

    def submit_job(self, job: Callable[[], T], priority: JobPriority) -> Future[T]:
        """Forward `job`. A file's jobs yield to cameras, and may wait long enough to match a scan."""
        if self.current_frame and priority != JobPriority.BACKGROUND:
            self._submission_frames.append(self.current_frame)
        future = self.shared_runner.submit_job(job, priority if self._is_live else JobPriority.PLAYBACK)
        future.add_done_callback(lambda _: self.on_job_done())
        return future

    def find_snapshot_frame(self, event_start_s: float) -> VideoFrame | None:
        """Return the first retained frame at or after `event_start_s`, or else the current frame."""
        later_frames = (frame for frame in self._submission_frames if frame.time_s >= event_start_s)
        return next(later_frames, self.current_frame)

    def release_frames(self) -> None:
        """Release the retained frames. Call it when no job is pending."""
        self._submission_frames.clear()
