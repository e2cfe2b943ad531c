"""Schedules the frames of all sources on a shared set of analysis threads."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from lightanomaly.live.analysis.stream_processor import StreamProcessor
from lightanomaly.live.api.interface import ThreadFactory, ThreadHandle
from lightanomaly.utils.cooperative_lock import CooperativeLock
from lightanomaly.video.frame import VideoFrame

ANALYSIS_THREAD_COUNT = 2
"""One of the threads is a standby. More threads would only contend for the GIL."""
MAX_QUEUE_DELAY_S = 1.2
"""A live frame that has been queued this long is dropped."""
HANG_TIMEOUT_S = 10.0
"""A thread that spends this long on one time slice is considered hung and is replaced."""
_STATIC_SOURCE_DELAY_S = 1.0
"""Scheduling penalty for a source without motion; shorter than the frame gap that resets its detector."""
_STATIC_SOURCE_MAX_LAG_S = 0.8 * _STATIC_SOURCE_DELAY_S
"""Queue delay above which a static source drops its backlog in favor of sources with motion."""
_STATIC_SOURCE_RETAINED_S = 0.3
"""The newest part of that backlog, which is kept."""
_MIN_FRAMES_PER_SLICE = 3
"""A time slice does not expire before this many consecutive frames."""
_MOTION_HOLD_S = 4.0
"""A source keeps motion priority this long after its last motion."""
_TIME_SLICE_S = 0.03
"""Time after which a thread switches to another source."""
_STANDBY_TAKEOVER_S = 0.15
"""When a time slice lasts this long, the standby thread starts serving other sources."""
_MAX_QUEUED_FILE_FRAMES = 4
"""Queue length at which a file reader blocks."""
_MAX_PENDING_FILE_JOBS = 4
"""Likewise the number of unfinished verifications, so that fast playback cannot overflow their queue."""
_log = logging.getLogger(__name__)


class FrameQueue:
    """Frames of one source that await its stream processor. Guarded by the scheduler's lock."""

    def __init__(self, processor: StreamProcessor) -> None:
        self.processor = processor
        self.frames: deque[VideoFrame | None] = deque()
        self.last_scheduled_time = 0.0
        self.worker_thread: threading.Thread | None = None
        self.has_discontinuity = False
        self.has_new_verdicts = False

    @property
    def is_idle(self) -> bool:
        """Whether no frame is queued or being processed, and no verdict is awaited."""
        return not self.frames and self.worker_thread is None and not self.processor.pending_job_count

    def has_recent_motion(self, now: float) -> bool:
        """Return whether the source had motion shortly before the monotonic time `now`."""
        return now - self.processor.last_motion_time < _MOTION_HOLD_S

    def drop_frames_before(self, arrival_time: float) -> None:
        """Drop frames that arrived before `arrival_time`, except the newest and end-of-input markers."""
        while (
            len(self.frames) > 1
            and (oldest_frame := self.frames[0])
            and oldest_frame.arrival_s < arrival_time
        ):
            self.frames.popleft()
            self.has_discontinuity |= oldest_frame.is_discontinuity
            self.processor.source_state.stats.evicted_count += 1


def start_thread(target: Callable[[], None]) -> ThreadHandle:
    """Run `target` on a daemon thread. This is the default `ThreadFactory`."""
    thread = threading.Thread(target=target, name="analysis", daemon=True)
    thread.start()
    return thread


class AnalysisScheduler:
    """Assigns time slices to frame queues, least recently served first, with priority for motion."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._work_available = threading.Condition(self._lock)
        self._space_available = threading.Condition(self._lock)
        self._ready_queues: dict[FrameQueue, None] = {}
        self._active_queues: set[FrameQueue] = set()
        self._workers: list[ThreadHandle] = []
        self.cooperative_lock = CooperativeLock()
        """Shared by analysis and reader threads to reduce GIL contention."""
        self.is_shedding_load = False
        """True while cameras with motion keep dropping frames; static cameras then decode fewer frames."""
        self._pending_restarts: list[None] = []
        self._is_stopping = False
        self._max_concurrency = 1

    def start(self, thread_count: int, thread_factory: ThreadFactory) -> None:
        """Start `thread_count` analysis threads, one of them as a standby."""
        self._max_concurrency = max(1, thread_count - 1)
        self._workers = [thread_factory(self._run_worker_loop) for _ in range(thread_count)]

    def stop(self, timeout_s: float) -> None:
        """Signal the analysis threads to exit and join them within `timeout_s` in total."""
        with self._lock:
            self._is_stopping = True
            self._work_available.notify_all()
            self._space_available.notify_all()
        deadline = time.monotonic() + timeout_s
        for worker in self._workers:
            worker.join(max(0.0, deadline - time.monotonic()))
        with self._lock:
            unserved_queues = [item for item in self._ready_queues if item.has_new_verdicts]
        for frame_queue in unserved_queues:
            frame_queue.processor.apply_verdicts()

    def enqueue_frame(self, frame_queue: FrameQueue, frame: VideoFrame | None) -> None:
        """Queue a frame without blocking. None marks the end of input."""
        with self._lock:
            frame_queue.frames.append(frame)
            if frame and frame_queue.processor.source_state.is_live:
                frame_queue.drop_frames_before(frame.arrival_s - MAX_QUEUE_DELAY_S)
            self._mark_ready(frame_queue)

    def notify_verdict(self, frame_queue: FrameQueue) -> None:
        """Schedule the source's processor for a finished verification, even if no frame follows."""
        with self._lock:
            frame_queue.has_new_verdicts = True
            self._mark_ready(frame_queue)

    def wait_for_capacity(self, frame_queue: FrameQueue, timeout_s: float) -> bool:
        """Block until the queue has capacity, so that a file drops no frames. Return False on timeout."""
        with self._lock:
            return self._space_available.wait_for(
                lambda: (
                    len(frame_queue.frames) < _MAX_QUEUED_FILE_FRAMES
                    and frame_queue.processor.pending_job_count < _MAX_PENDING_FILE_JOBS
                ),
                timeout_s,
            )

    def clear_queue(self, frame_queue: FrameQueue) -> None:
        """Discard all queued frames."""
        with self._lock:
            frame_queue.frames.clear()
            if not frame_queue.has_new_verdicts:
                self._ready_queues.pop(frame_queue, None)

    def restart_failed_workers(self) -> str:
        """Replace crashed or hung analysis threads. Return a fault message, or "" if none failed."""
        error_message = ""
        with self._lock:
            for frame_queue in list(self._active_queues) if not self._is_stopping else ():
                if time.monotonic() - frame_queue.last_scheduled_time > HANG_TIMEOUT_S:
                    name = frame_queue.processor.source_state.camera.name
                    error_message = f"The analysis of {name} was stuck, and has been restarted"
                    # The hung thread exits by itself if it ever resumes.
                    self._release_queue(frame_queue)
                    frame_queue.processor = frame_queue.processor.create_replacement()
                    self._workers.append(start_thread(self._run_worker_loop))
        self._workers = [worker for worker in self._workers if worker.is_alive() or self._is_stopping]
        while self._pending_restarts:
            self._pending_restarts.pop()
            error_message = "An analysis thread died, and has been restarted"
            self._workers.append(start_thread(self._run_worker_loop))
        return error_message

    def _run_worker_loop(self) -> None:
        try:
            while frame_queue := self._acquire_next_queue():
                with self.cooperative_lock.try_acquire(_TIME_SLICE_S):
                    if not self._process_time_slice(frame_queue):
                        return
        except BaseException:
            _log.exception("An analysis thread died")
            with self._lock:
                for frame_queue in [
                    item for item in self._active_queues if item.worker_thread is threading.current_thread()
                ]:
                    frame_queue.processor = frame_queue.processor.create_replacement()
                    self._release_queue(frame_queue)
                self._pending_restarts.append(None)

    def _mark_ready(self, frame_queue: FrameQueue) -> None:
        if frame_queue.worker_thread is None and frame_queue not in self._ready_queues:
            self._ready_queues[frame_queue] = None
            if self._can_schedule():
                self._work_available.notify()

    def _can_schedule(self) -> bool:
        takeover_cutoff = time.monotonic() - _STANDBY_TAKEOVER_S
        return (
            sum(frame_queue.last_scheduled_time > takeover_cutoff for frame_queue in self._active_queues)
            < self._max_concurrency
        )

    def _acquire_next_queue(self) -> FrameQueue | None:
        """Block until a queue is ready and assign it to this thread. Return None on shutdown."""
        with self._lock:
            while not (self._is_stopping or (self._ready_queues and self._can_schedule())):
                self._work_available.wait(_STANDBY_TAKEOVER_S)
            if self._is_stopping:
                return None
            now = time.monotonic()
            frame_queue = min(
                self._ready_queues,
                key=lambda item: (
                    item.last_scheduled_time + _STATIC_SOURCE_DELAY_S * (not item.has_recent_motion(now))
                ),
            )
            del self._ready_queues[frame_queue]
            self._active_queues.add(frame_queue)
            frame_queue.worker_thread, frame_queue.last_scheduled_time = threading.current_thread(), now
            if (
                frame_queue.frames
                and frame_queue.processor.source_state.is_live
                and not frame_queue.has_recent_motion(now)
                and any(other.has_recent_motion(now) for other in self._ready_queues)
            ):
                # For a lagging static source, the newest frames suffice to detect motion onset.
                oldest_frame = frame_queue.frames[0]
                is_lagging = oldest_frame and now - oldest_frame.arrival_s > _STATIC_SOURCE_MAX_LAG_S
                frame_queue.drop_frames_before(now - _STATIC_SOURCE_RETAINED_S if is_lagging else 0.0)
            return frame_queue

    def _process_time_slice(self, frame_queue: FrameQueue) -> bool:
        """Process consecutive frames of one queue. Return False if this thread was replaced as hung."""
        current_thread = threading.current_thread()
        processor = frame_queue.processor
        frame_count = 0
        if frame_queue.has_new_verdicts:
            frame_queue.has_new_verdicts = False
            processor.apply_verdicts()
        while True:
            with self._lock:
                if frame_queue.worker_thread is not current_thread:
                    return False
                is_slice_expired = (
                    frame_count >= _MIN_FRAMES_PER_SLICE
                    and time.monotonic() - frame_queue.last_scheduled_time > _TIME_SLICE_S
                )
                if not frame_queue.frames or is_slice_expired or self._is_stopping:
                    self._release_queue(frame_queue)
                    return True
                if (frame := frame_queue.frames.popleft()) and frame_queue.has_discontinuity:
                    frame.is_discontinuity, frame_queue.has_discontinuity = True, False
                if not processor.source_state.is_live:
                    self._space_available.notify_all()
            processor.process_frame(frame)
            frame_count += 1

    def _release_queue(self, frame_queue: FrameQueue) -> None:
        frame_queue.worker_thread = None
        self._active_queues.discard(frame_queue)
        if frame_queue.frames or frame_queue.has_new_verdicts:
            self._ready_queues[frame_queue] = None
