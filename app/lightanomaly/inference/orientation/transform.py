"""Rotates the pipeline's input, and maps its results back to the source's own coordinates."""

from dataclasses import replace
from typing import TYPE_CHECKING

from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.source import Frame
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.rotation import Rotation, rotate_box, rotate_zone

if TYPE_CHECKING:
    from lightanomaly.inference.pipeline import PipelineResult


def rotate_frame(frame: Frame, rotation: Rotation) -> Frame:
    """Return a rotated view of `frame`, which must be a `VideoFrame` unless `rotation` is 0."""
    if not rotation:
        return frame
    assert isinstance(frame, VideoFrame)
    return replace(frame, geometry=frame.geometry.add_rotation(rotation))


def rotate_settings(settings: DetectionSettings, rotation: Rotation) -> DetectionSettings:
    """Return `settings` with its zones in the coordinates of the rotated frames."""
    zones = tuple(rotate_zone(zone, rotation) for zone in settings.zones)
    return settings.model_copy(update={"zones": zones}) if rotation else settings


def unrotate_result(result: "PipelineResult", rotation: Rotation) -> "PipelineResult":
    """Return `result`, which was computed on rotated frames, with its boxes in the source's coordinates."""
    if not rotation:
        return result

    def unrotate_records(records: tuple[TrackScores, ...]) -> tuple[TrackScores, ...]:
        return tuple(replace(record, box=rotate_box(record.box, -rotation)) for record in records)

    return replace(
        result,
        records=unrotate_records(result.records),
        display_records=result.display_records and unrotate_records(result.display_records),
        changes=tuple(
            replace(change, event=replace(change.event, box=rotate_box(change.event.box, -rotation)))
            for change in result.changes
        ),
        decided_steps=result.decided_steps
        and tuple(unrotate_result(step, rotation) for step in result.decided_steps),
    )
