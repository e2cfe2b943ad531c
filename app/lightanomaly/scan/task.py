"""The tasks that workers run, and `scan_interval`, through which every scan drives the pipeline."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import Pipeline, PipelineResult
from lightanomaly.inference.verifier.jobs import InlineJobRunner
from lightanomaly.inference.verifier.weights import is_installed
from lightanomaly.scan.chunk import CANCELLED_MESSAGE, ChunkResult, ChunkScanner
from lightanomaly.scan.orientation import StepCallback, TimeCallback, scan_upright
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.thread_priority import lower_new_thread_priority
from lightanomaly.video.file.demuxer import KeyframeIndex
from lightanomaly.video.file.metadata import VideoMetadata, probe_video
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SeekableSource, SourceError
from lightanomaly.vision.kinds import get_kind_spec
from lightanomaly.vision.rotation import Rotation
from lightanomaly.vision.rules.motion_baseline import MotionBaseline

_MIN_CHUNK_BYTES = 20_000
"""Bounds the chunk count by the file size, because a header may declare any duration."""
_MAX_WARM_UP_PER_CHUNK_S = 15.0
"""A longer warm-up lengthens the chunks in proportion, which bounds the footage that is scanned twice."""

BaselineArrays = dict[str, NDArray[np.float32]]
ContinueCallback = Callable[[float], bool]
"""Receives a task's progress from 0 to 1. Blocks while the scan is paused; returns False once cancelled."""
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


@dataclass(frozen=True)
class ScanJob:
    """The configuration shared by all tasks of a scan."""

    bundle: Bundle
    detection_settings: DetectionSettings = field(default_factory=DetectionSettings)
    baseline_arrays: BaselineArrays | None = None
    """The initial motion baseline of every file, so that results do not depend on the order of files."""
    should_skip_static: bool = True
    use_hardware_decoding: bool = False
    should_keep_steps: bool = False
    """Return every pipeline result in `ChunkResult.steps`."""
    chunk_duration_s: float = 300.0
    """Approximate chunk length. It is independent of the core count, so that results are too."""
    should_verify: bool = field(default_factory=is_installed)
    """Run the bundle's verifier, if it has one. It is decided once, so that all workers agree."""

    def create_pipeline(self, baseline: MotionBaseline | None = None) -> Pipeline:
        """Create a pipeline that updates `baseline` in place, or by default a copy of `baseline_arrays`."""
        if baseline is None and self.baseline_arrays:
            baseline = MotionBaseline(self.baseline_arrays)
        job_runner = InlineJobRunner() if self.should_verify else None
        return Pipeline(self.bundle, self.detection_settings, baseline, job_runner)


def scan_interval(
    job: ScanJob,
    pipeline: Pipeline,
    source: SeekableSource,
    interval: tuple[float, float] = (0.0, math.inf),
    should_continue: Callable[[float], bool] = lambda _: True,
    on_step: Callable[[PipelineResult], None] | None = None,
    initial_rotation: Rotation = 0,
) -> ChunkResult:
    """Run `pipeline` over `interval` of `source` on the calling thread.

    Args:
        pipeline: A new pipeline from `job.create_pipeline`.
        interval: Start and end in media seconds.
        should_continue: Receives the media time reached, and returns False to cancel.
        on_step: Receives each scored step. By default, steps go to the result if `job.should_keep_steps`.
        initial_rotation: Applies unless the settings or the people in view give another.
    """
    steps: list[PipelineResult] = []
    if on_step is None and job.should_keep_steps:
        on_step = steps.append

    def run_scan(on_pass_step: StepCallback | None, should_continue_pass: TimeCallback) -> ChunkResult:
        return ChunkScanner(
            source, pipeline, interval, job.should_skip_static, on_pass_step, should_continue_pass
        ).run()

    chunk = scan_upright(run_scan, pipeline, initial_rotation, on_step, should_continue)
    chunk.steps, chunk.rotation = steps, pipeline.rotation
    return chunk


class WorkerTask(Protocol[Result_co]):
    """A picklable unit of work that `TaskScheduler` can run on any executor."""

    @property
    def input_paths(self) -> Sequence[Path]:
        """The absolute paths that the worker must be able to read."""

    def run(self, job: ScanJob, should_continue: ContinueCallback) -> Result_co:
        """Do the work, in a worker process."""

    def create_failure(self, error_message: str) -> Result_co:
        """Return the result that reports a task that failed, crashed or was cancelled before it started."""


def run_worker_task(job: ScanJob, task: WorkerTask[Result], should_continue: ContinueCallback) -> Result:
    """Run `task` and convert its errors to a failure result. A `UserError` about the job is raised."""
    try:
        return task.run(job, should_continue)
    except SourceError as error:
        return task.create_failure(str(error))
    except UserError:
        raise
    except Exception as error:
        # An unexpected failure in one file must not stop the others.
        return task.create_failure(f"its analysis failed: {type(error).__name__}: {error}")


@dataclass(frozen=True)
class ProbeTask:
    """Reads the metadata of one file."""

    path: Path

    @property
    def input_paths(self) -> Sequence[Path]:
        return (self.path,)

    def run(self, job: ScanJob, should_continue: ContinueCallback) -> VideoMetadata:
        """Probe the file, unless the scan is cancelled."""
        return probe_video(self.path) if should_continue(0.0) else self.create_failure(CANCELLED_MESSAGE)

    def create_failure(self, error_message: str) -> VideoMetadata:
        """Return metadata that holds only the error."""
        return VideoMetadata(self.path, error_message)


@dataclass(frozen=True)
class SplitResult:
    """Returned instead of a result for a long file: the tasks that scan its chunks."""

    duration_s: float
    tasks: list["ScanTask"]


@dataclass(frozen=True)
class ScanTask:
    """Scans one file, or one chunk of it."""

    path: Path
    interval: tuple[float, float] | None = None
    """None for the entire file, which the worker may split instead of scanning."""
    keyframe_index: KeyframeIndex = field(default_factory=list)
    """Keyframes just before `interval`, for seeking in a container that has no index."""
    thread_count: int = 1
    should_keep_scores: bool = False
    """Return the steps without their feature windows, which take most of the memory."""

    @property
    def input_paths(self) -> Sequence[Path]:
        return (self.path,)

    def run(self, job: ScanJob, should_continue: ContinueCallback) -> ChunkResult | SplitResult:
        """Scan the interval, or split a long file."""
        result = self._scan_or_split(job, should_continue)
        is_corrupt = isinstance(result, ChunkResult) and result.read_report.first_corruption_s is not None
        if is_corrupt and self.thread_count > 1:
            # Threaded decoding conceals corruption differently, and results must not depend on core count.
            return replace(self, thread_count=1).run(job, should_continue)
        return result

    def create_failure(self, error_message: str) -> ChunkResult:
        """Return an empty chunk that stopped with `error_message`."""
        return ChunkResult(self.interval[0] if self.interval else 0.0, stop_reason=error_message)

    def _scan_or_split(self, job: ScanJob, should_continue: ContinueCallback) -> ChunkResult | SplitResult:
        pipeline = job.create_pipeline()
        with lower_new_thread_priority() if self.thread_count > 1 else nullcontext():
            source = FileSource(
                self.path,
                thread_count=self.thread_count,
                interval_s=job.bundle.manifest.input.interval_s,
                use_hardware=job.use_hardware_decoding,
                keyframe_index=list(self.keyframe_index),
            )
        with source:
            if self.interval is None and (split := self._split_file(job, source, pipeline.warm_up_s)):
                return split
            start_s, end_s = self.interval or (0.0, math.inf)
            duration_s = job.chunk_duration_s if self.interval else max(source.duration_s, 1e-3)
            score_steps: list[PipelineResult] = []

            def report_time(time_s: float) -> bool:
                return should_continue(min(1.0, max(0.0, (time_s - start_s) / duration_s)))

            def keep_scores(step: PipelineResult) -> None:
                score_steps.append(replace(step, windows=None))

            on_step = keep_scores if self.should_keep_scores else None
            chunk = scan_interval(job, pipeline, source, (start_s, end_s), report_time, on_step)
            return replace(chunk, steps=score_steps) if on_step else chunk

    def _split_file(self, job: ScanJob, source: FileSource, warm_up_s: float) -> SplitResult | None:
        # The motion baseline adapts throughout a file, so `unusual` depends on all earlier footage.
        if (
            not all(get_kind_spec(kind).is_splittable for kind in job.detection_settings.kinds)
            or not source.demuxer.can_seek
        ):
            return None
        chunk_duration_s = job.chunk_duration_s * max(1.0, warm_up_s / _MAX_WARM_UP_PER_CHUNK_S)
        even_count = round(source.duration_s / chunk_duration_s / 2) * 2
        chunk_count = min(even_count, source.path.stat().st_size // _MIN_CHUNK_BYTES)
        if chunk_count < 2:
            return None
        boundaries_s = [*(source.duration_s * index / chunk_count for index in range(chunk_count)), math.inf]
        keyframe_index, tasks = source.demuxer.keyframe_index, []
        for interval in pairwise(boundaries_s):
            warm_up_index = bisect_right(
                keyframe_index,
                interval[0] - 2 * warm_up_s,
                key=lambda entry: source.pts_to_seconds(entry.pts),
            )
            keyframes = keyframe_index[max(0, warm_up_index - 2) : warm_up_index]
            tasks.append(replace(self, interval=interval, keyframe_index=keyframes, thread_count=1))
        return SplitResult(source.duration_s, tasks)
