"""Records when each live camera was analyzed, and raises a fault for time in which the engine did not run."""

import threading
import time
from collections.abc import Iterable
from datetime import datetime

from lightanomaly.incidents.coverage_store import CLOSED, NOT_RUNNING, CoverageInterval, CoverageStore
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.live.source_manager import SourceManager
from lightanomaly.vision.coverage import PLANNED_CAUSES

SAMPLE_INTERVAL_S = 0.5
_MAX_SAMPLE_DELAY_S = 3.5
"""A longer wall-clock time between two samples indicates suspension, system sleep or a clock change."""
_MAX_QUIET_RESTART_S = 120.0
"""A restart that takes less than this gives a notice instead of a fault."""
_OFF_DUTY_CAUSES = (*PLANNED_CAUSES, "disarmed", "snoozed")


class CoverageRecorder:
    """Builds coverage intervals from the cameras' gap causes. Thread-safe.

    `sample_cameras` needs a thread that does no disk I/O, because any delay of that thread is a gap.
    """

    def __init__(self, store: CoverageStore, source_manager: SourceManager, faults: FaultRegistry) -> None:
        self._store, self._source_manager, self._faults = store, source_manager, faults
        self._lock = threading.Lock()
        self._open_intervals: dict[str, CoverageInterval] = {}
        self._closed_intervals: list[CoverageInterval] = []

    def restore_coverage(self, should_close_absent: bool) -> None:
        """Report the coverage gap since the previous run.

        Args:
            should_close_absent: Whether to end the coverage history of cameras that are not open.
        """
        now, readers = time.time(), self._source_manager.readers
        last_intervals = [
            interval
            for interval in self._store.list_last_intervals(now, excluded_cause=NOT_RUNNING)
            if interval.cause not in (CLOSED, "disarmed")
        ]
        if resumed_intervals := [last for last in last_intervals if last.camera_id in readers]:
            start = max(last.end for last in resumed_intervals)
            is_silent = now - start < _MAX_QUIET_RESTART_S or _are_off_duty(resumed_intervals)
            self._report_gap(start, now, "the program was not running", is_silent)
        if should_close_absent:
            self._closed_intervals += [
                _create_end_marker(last, CLOSED) for last in last_intervals if last.camera_id not in readers
            ]

    def sample_cameras(self) -> None:
        """Extend each camera's open interval to the present, or start one with another cause."""
        readers = self._source_manager.readers.values()
        cameras = [reader.get_camera_snapshot() for reader in readers if reader.source_state.is_live]
        with self._lock:
            now, previous_intervals, self._open_intervals = time.time(), self._open_intervals, {}
            last_time = max((interval.end for interval in previous_intervals.values()), default=now)
            is_continuous = 0 <= now - last_time <= _MAX_SAMPLE_DELAY_S
            if now - last_time > _MAX_SAMPLE_DELAY_S:
                reason = "the program was suspended, the computer slept, or its clock was set forward"
                self._report_gap(last_time, now, reason, _are_off_duty(previous_intervals.values()))
            for camera in cameras:
                interval = CoverageInterval(camera.id, camera.name, now, now, camera.gap_cause)
                if previous := previous_intervals.pop(camera.id, None):
                    if is_continuous and previous.cause == interval.cause:
                        interval = interval._replace(start=previous.start)
                    else:
                        self._closed_intervals.append(
                            previous._replace(end=now) if is_continuous else previous
                        )
                self._open_intervals[camera.id] = interval
            for removed_interval in previous_intervals.values():
                self._closed_intervals += [removed_interval, _create_end_marker(removed_interval, CLOSED)]

    def close_intervals(self) -> None:
        """End every open interval at shutdown. The history of a camera that is not saved ends with it."""
        self.sample_cameras()
        readers = self._source_manager.readers
        with self._lock:
            for interval in self._open_intervals.values():
                is_saved = readers[interval.camera_id].source_state.config.is_saved
                marker = _create_end_marker(interval, NOT_RUNNING if is_saved else CLOSED)
                self._closed_intervals += [interval, marker]
            self._open_intervals = {}

    def save_history(self) -> None:
        """Store the intervals and the queued score samples. Raises StoreError. One thread calls it."""
        score_queue = self._source_manager.score_queue
        scores = [score_queue.popleft() for _ in range(len(score_queue))]
        with self._lock:
            closed_count = len(self._closed_intervals)
            intervals = [*self._open_intervals.values(), *self._closed_intervals]
        if intervals:
            self._store.save_history(intervals, scores)
        with self._lock:
            del self._closed_intervals[:closed_count]

    def _report_gap(self, start: float, end: float, reason: str, is_quiet: bool) -> None:
        times = " to ".join(
            f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M:%S}" for timestamp in (start, end)
        )
        self._faults.set_fault("unwatched", "")
        self._faults.set_fault("unwatched", f"Nothing was watched from {times}: {reason}", is_quiet=is_quiet)


def _are_off_duty(intervals: Iterable[CoverageInterval]) -> bool:
    return all(interval.cause in _OFF_DUTY_CAUSES for interval in intervals)


def _create_end_marker(last: CoverageInterval, cause: str) -> CoverageInterval:
    """Return the zero-length interval that gives the cause of the time after `last`."""
    return last._replace(start=last.end + 1e-3, end=last.end + 1e-3, cause=cause)
