"""Resolves the input paths of a command: the videos to scan, and the footage for the motion baseline."""

from dataclasses import replace
from pathlib import Path

from lightanomaly.cli.scan_output import ScanOutput
from lightanomaly.scan.motion_baseline import fit_motion_baseline
from lightanomaly.scan.result import ScanResult
from lightanomaly.scan.task import ScanJob
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.discovery import find_videos


def collect_video_paths(paths: list[str], output: ScanOutput) -> tuple[list[Path], bool]:
    """Return the videos under `paths`, and whether every directory could be read."""
    discovery_result = find_videos(paths)
    for skipped_file in discovery_result.skipped:
        output.print_note(skipped_file.path, f"skipped: {skipped_file.reason}")
    if not discovery_result.videos:
        raise UserError(f"There is no video in {', '.join(paths)}")
    return discovery_result.videos, not any(
        skipped_file.is_unreadable for skipped_file in discovery_result.skipped
    )


def add_motion_baseline(paths: list[str], job: ScanJob, output: ScanOutput) -> tuple[ScanJob, bool]:
    """Return `job` with a baseline fitted from `paths`, and whether that footage was read completely."""
    video_paths, is_complete = collect_video_paths(paths, output)
    results: list[ScanResult] = []

    def report_result(result: ScanResult) -> None:
        results.append(result)
        if result.error:
            output.print_note(result.path, result.error)

    try:
        baseline = fit_motion_baseline(
            video_paths,
            job.bundle,
            job.detection_settings,
            on_result=report_result,
            on_progress=lambda progress: output.show_progress("Learning what is normal", progress),
        )
    finally:
        output.clear_progress()
    is_complete &= all(result.status == "ok" for result in results)
    return replace(job, baseline_arrays=baseline.to_arrays()), is_complete
