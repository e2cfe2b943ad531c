"""Scans one file on the calling thread."""

from collections.abc import Callable
from pathlib import Path

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import PipelineResult
from lightanomaly.inference.verifier.weights import is_installed
from lightanomaly.scan.merge import merge_chunks
from lightanomaly.scan.result import ScanResult
from lightanomaly.scan.task import ScanJob, scan_interval
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SourceError
from lightanomaly.vision.rules.motion_baseline import MotionBaseline


def scan_file(
    path: Path | str,
    bundle: Bundle,
    detection_settings: DetectionSettings | None = None,
    *,
    baseline: MotionBaseline | None = None,
    on_step: Callable[[PipelineResult], None] | None = None,
    on_progress: Callable[[float, float], None] | None = None,
    is_cancelled: Callable[[], bool] | None = None,
    should_skip_static: bool = True,
    should_verify: bool = True,
) -> ScanResult:
    """Scan `path` as a single chunk. An unreadable file gives a failed result, not an exception.

    Args:
        baseline: The motion baseline, which is updated in place. By default, the bundle's.
        on_step: Receives each scored step and the final one. Skipped static intervals have no steps.
        on_progress: Receives the media time reached and the duration, in seconds.
        is_cancelled: Polled at each step. It may block to pause the scan.
        should_verify: If False, the first stage alarms alone even if the verifier is installed.
    """
    path = Path(path)
    job = ScanJob(
        bundle,
        detection_settings or DetectionSettings(),
        should_skip_static=should_skip_static,
        should_verify=should_verify and is_installed(),
    )
    pipeline = job.create_pipeline(baseline)
    try:
        source = FileSource(path, interval_s=bundle.manifest.input.interval_s)
    except SourceError as error:
        return ScanResult(path, "failed", error=str(error))

    def should_continue(time_s: float) -> bool:
        if on_progress:
            on_progress(time_s, source.duration_s)
        return not (is_cancelled and is_cancelled())

    with source:
        chunk = scan_interval(job, pipeline, source, should_continue=should_continue, on_step=on_step)
        return merge_chunks(path, [chunk], source.duration_s if chunk.stop_reason else 0.0)
