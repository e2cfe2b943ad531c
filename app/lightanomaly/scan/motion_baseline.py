"""Fits the motion baseline of the kind `unusual` from normal footage."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lightanomaly.inference.bundle import Bundle
from lightanomaly.scan.result import ScanResult, format_percent
from lightanomaly.scan.single_file import scan_file
from lightanomaly.scan.task import BaselineArrays, ContinueCallback, ScanJob
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.kinds import UNUSUAL
from lightanomaly.vision.rules.motion_baseline import MotionBaseline


class InsufficientFootageError(UserError):
    """The footage is unreadable, or has too little motion to complete the baseline."""


def fit_motion_baseline(
    video_paths: Sequence[Path],
    bundle: Bundle,
    detection_settings: DetectionSettings | None = None,
    *,
    on_result: Callable[[ScanResult], None] = lambda _: None,
    on_progress: Callable[[float], None] = lambda _: None,
    is_cancelled: Callable[[], bool] = lambda: False,
    max_file_duration_s: float = math.inf,
    must_complete: bool = True,
) -> MotionBaseline:
    """Fit a new baseline from `video_paths`, on the calling thread.

    Args:
        detection_settings: Supplies the zones. Its kinds are ignored.
        on_result: Receives the scan result of each file.
        on_progress: Receives the completed fraction, once for each second of footage.
        is_cancelled: Polled at each step. After cancellation the partial baseline is returned.
        max_file_duration_s: How much of each file is used.
        must_complete: If False, an incomplete baseline is returned, not rejected.

    Raises:
        InsufficientFootageError: The baseline is incomplete.
    """
    baseline = MotionBaseline()
    baseline.is_fitting = True
    fit_settings = (detection_settings or DetectionSettings()).model_copy(update={"kinds": (UNUSUAL,)})
    results: list[ScanResult] = []
    reached_s = 0.0

    def report_time(time_s: float, duration_s: float) -> None:
        nonlocal reached_s
        if int(time_s) > int(reached_s):
            file_fraction = min(1.0, time_s / min(max(duration_s, 1.0), max_file_duration_s))
            on_progress((len(results) + file_fraction) / len(video_paths))
        reached_s = time_s

    def should_stop_file() -> bool:
        return is_cancelled() or reached_s > max_file_duration_s

    for path in video_paths:
        reached_s = 0.0
        result = scan_file(
            path,
            bundle,
            fit_settings,
            baseline=baseline,
            on_progress=report_time,
            is_cancelled=should_stop_file,
            should_verify=False,
        )
        results.append(result)
        on_result(result)
        if is_cancelled():
            break
    baseline.is_fitting = False
    if must_complete and baseline.fit_progress < 1 and not is_cancelled():
        raise InsufficientFootageError(f"Nothing was taught: {_describe_shortfall(baseline, results)}")
    return baseline


def _describe_shortfall(baseline: MotionBaseline, results: Sequence[ScanResult]) -> str:
    if results and all(result.status == "failed" for result in results):
        return f"{results[0].path.name} cannot be read: {results[0].error}"
    percent = format_percent(baseline.fit_progress)
    return f"the normal footage holds only {percent} of the movement needed; add more"


@dataclass(frozen=True)
class BaselineTask:
    """Runs `fit_motion_baseline` in a worker."""

    input_paths: Sequence[Path]

    def run(self, job: ScanJob, should_continue: ContinueCallback) -> BaselineArrays | UserError:
        """Return the arrays of the fitted baseline."""
        return fit_motion_baseline(
            self.input_paths,
            job.bundle,
            job.detection_settings,
            is_cancelled=lambda: not should_continue(0.0),
        ).to_arrays()

    def create_failure(self, error_message: str) -> UserError:
        """Return the error for the caller to raise."""
        return UserError(f"Cannot learn from the normal footage: {error_message}")
