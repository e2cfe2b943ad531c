"""Prediction on labeled clips with the deployed pipeline."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.evaluation.matching import ClipPredictions
from lightanomaly.inference.bundle import Bundle
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.multi_file import scan_files
from lightanomaly.scan.result import ScanResult
from lightanomaly.scan.scheduler import ScanExecutor
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.rules.motion_baseline import MotionBaseline


def predict_clip(
    clip: LabeledClip,
    bundle: Bundle,
    detection_settings: DetectionSettings | None = None,
    baseline: MotionBaseline | None = None,
) -> ClipPredictions:
    """Scan one clip in the calling process and return its scores."""
    records: list[TrackScores] = []
    result = scan_file(
        clip.path, bundle, detection_settings, baseline=baseline, on_step=lambda s: records.extend(s.records)
    )
    return _build_predictions(clip, records, result)


def predict_clips(
    clips: Iterable[LabeledClip],
    bundle: Bundle,
    detection_settings: DetectionSettings | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Iterator[ClipPredictions]:
    """Yield predictions one clip at a time, so that the caller can release each clip's records.

    Args:
        on_progress: Receives the completed fraction, from 0 to 1.
    """
    clips = list(clips)
    for completed_count, clip in enumerate(clips, 1):
        yield predict_clip(clip, bundle, detection_settings)
        if on_progress:
            on_progress(completed_count / len(clips))


def predict_clips_in_parallel(
    clips: Sequence[LabeledClip], executor: ScanExecutor, on_progress: Callable[[float], None] | None = None
) -> Iterator[ClipPredictions]:
    """Yield predictions in input order, using the scan scheduler. The executor's job must keep its steps."""
    records: defaultdict[Path, list[TrackScores]] = defaultdict(list)

    def collect_records(path: Path, chunk: ChunkResult) -> None:
        records[path] += (record for step in chunk.steps for record in step.records)

    results = scan_files([clip.path for clip in clips], executor, on_progress, collect_records)
    for clip, result in zip(clips, results, strict=True):
        yield _build_predictions(clip, records.pop(clip.path, []), result)


def _build_predictions(clip: LabeledClip, records: list[TrackScores], result: ScanResult) -> ClipPredictions:
    was_fitting_baseline = bool(result.baseline_status and result.baseline_status.was_suppressed)
    return ClipPredictions(
        clip,
        records,
        result.duration_s,
        result.status,
        result.error,
        was_fitting_baseline,
        result.is_verified,
        result.verifier_error,
        [(gap.start_s, gap.end_s) for gap in result.gaps],
    )


def is_two_class(bundle: Bundle) -> bool:
    """Return whether the model is a binary classifier, whose alarm matches an event of any label."""
    return len(bundle.manifest.kinds) == 1
