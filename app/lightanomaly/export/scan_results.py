"""Converts the results of the `scan` command to recordings and events for export."""

from collections.abc import Sequence
from dataclasses import replace

from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.scan.file_boundaries import RecordingScanTask
from lightanomaly.scan.result import ScanResult
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.scan.task import ScanJob
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import Recording, group_into_recordings


def group_events_by_recording(
    results: Sequence[ScanResult], job: ScanJob
) -> list[tuple[Recording, list[RecordingEvent]]]:
    """Group the scanned files into recordings, each with its events on the recording's timeline."""
    events = {result.path.absolute(): result.events for result in results if result.status != "failed"}
    videos = [probe_video(path) for path in events]
    return [
        (
            recording,
            [
                RecordingEvent.from_detection(
                    recording,
                    replace(
                        event, start_s=segment.start_s + event.start_s, end_s=segment.start_s + event.end_s
                    ),
                    job.bundle.manifest.name,
                )
                for segment in recording.segments
                for event in events[segment.video.path]
            ],
        )
        for recording in group_into_recordings(video for video in videos if not video.error)
    ]


def score_interval(job: ScanJob, recording: Recording, interval: tuple[float, float]) -> ScoreTable:
    """Scan `interval` again to get the per-step boxes that an annotated copy needs."""
    return ScoreTable.from_steps(RecordingScanTask(recording, interval).run(job).steps)
