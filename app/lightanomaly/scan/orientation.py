"""Repeats a scan whose frames prove to be rotated, so that events before the detection are found too."""

import copy
from collections.abc import Callable

from lightanomaly.inference.orientation.detector import OrientationDetector
from lightanomaly.inference.pipeline import Pipeline, PipelineResult, uses_motion_baseline
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.vision.rotation import Rotation

StepCallback = Callable[[PipelineResult], None]
TimeCallback = Callable[[float], bool]


def scan_upright(
    run_scan: Callable[[StepCallback | None, TimeCallback], ChunkResult],
    pipeline: Pipeline,
    initial_rotation: Rotation,
    on_step: StepCallback | None,
    should_continue: TimeCallback,
) -> ChunkResult:
    """Call `run_scan` with orientation detection, and once more if that changes `initial_rotation`.

    Args:
        run_scan: Runs `pipeline` over the interval from its start, with the given callbacks.
        on_step: Receives only the final pass. Steps are buffered until the rotation is confirmed.
    """
    if pipeline.settings.rotate is not None:
        return run_scan(on_step, should_continue)
    detector = pipeline.orientation_detector = OrientationDetector(initial_rotation)
    has_baseline = uses_motion_baseline(pipeline.bundle, pipeline.settings)
    initial_baseline = copy.deepcopy(pipeline.baseline) if has_baseline else None
    buffered_steps: list[PipelineResult] = []
    is_confirmed = False

    def flush_steps() -> None:
        if on_step:
            for step in buffered_steps:
                on_step(step)
        buffered_steps.clear()

    def should_continue_pass(time_s: float) -> bool:
        nonlocal is_confirmed
        if detector.is_decided and not is_confirmed and detector.rotation != initial_rotation:
            return False
        if is_confirmed := detector.is_decided:
            flush_steps()
        return should_continue(time_s)

    chunk = run_scan(buffered_steps.append if on_step else None, should_continue_pass)
    detector.conclude_file()
    if is_confirmed or detector.rotation == initial_rotation:
        flush_steps()
        return chunk
    if initial_baseline:
        pipeline.baseline.restore_state(initial_baseline)
    return run_scan(on_step, should_continue)
