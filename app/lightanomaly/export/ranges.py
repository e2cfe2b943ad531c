"""Builds the `ExportRange` for an incident, a recording event or a time interval."""

from collections.abc import Sequence
from pathlib import Path

from lightanomaly.export.clips import DEFAULT_MARGIN_S, ExportRange
from lightanomaly.incidents.models import Incident
from lightanomaly.review.event_list import EventListItem
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.feedback.sync import open_clip_as_recording
from lightanomaly.review.library import Library
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.detections import Box
from lightanomaly.vision.kinds import format_kind

_BOX_LEAD_IN_S, _BOX_LEAD_OUT_S = 0.5, 1.5
"""How long before and after an event its box is drawn."""


def _format_label(kind: str, score: float | None) -> str:
    return format_kind(kind) if score is None else f"{format_kind(kind)} {score:.2f}"


def get_event_boxes(
    time_s: float, events: Sequence[RecordingEvent], scores: ScoreTable
) -> list[tuple[Box, str]]:
    """Return a labeled box for each event ongoing at `time_s`: its top track, or else its alarm box."""
    boxes = []
    for event in events:
        if event.box and event.start_s - _BOX_LEAD_IN_S <= time_s <= event.end_s + _BOX_LEAD_OUT_S:
            records = [record for record in scores.get_records_at(time_s) if event.kind in record.scores]
            top_record = max(records, key=lambda record: record.scores[event.kind], default=None)
            is_during_event = top_record and (len(records) == 1 or event.start_s <= time_s <= event.end_s)
            boxes.append(
                (
                    top_record.box if top_record and is_during_event else event.box,
                    _format_label(event.kind, event.score),
                )
            )
    return boxes


def build_export_range(
    recording: Recording,
    interval: tuple[float, float],
    parameters: ScanParameters,
    events: Sequence[RecordingEvent],
    scores: ScoreTable,
    title: str = "range",
) -> ExportRange:
    """Build the range for `interval`, listing the `events` that overlap it."""
    overlapping_events = [
        event for event in events if event.end_s >= interval[0] and event.start_s <= interval[1]
    ]
    model = {
        "name": parameters.model_name,
        "digest": parameters.digest,
        "sensitivity": parameters.watch.format_sensitivity(),
        "thresholds": parameters.thresholds,
    }
    items = [EventListItem.from_event(event) for event in overlapping_events]
    return ExportRange(
        recording,
        *interval,
        title,
        items,
        model,
        parameters.watch.zones,
        lambda time_s: get_event_boxes(time_s, overlapping_events, scores),
        next((event.start_s for event in overlapping_events if title in (event.kind, "range")), None),
    )


def get_padded_interval(
    recording: Recording, event: RecordingEvent, margin_s: float = DEFAULT_MARGIN_S
) -> tuple[float, float]:
    """Return the interval of `event` padded by `margin_s`, without crossing a gap in the recording."""
    first_s, last_s = recording.get_contiguous_interval(event.start_s)
    return max(first_s, event.start_s - margin_s), max(event.end_s + 0.1, min(last_s, event.end_s + margin_s))


def build_event_range(
    library: Library, event: RecordingEvent, margin_s: float = DEFAULT_MARGIN_S
) -> ExportRange:
    """Build the range for a recording event, padded by `margin_s`."""
    recording, event = library.locate_event(event)
    parameters, (start_s, end_s) = (
        library.get_parameters(recording),
        get_padded_interval(recording, event, margin_s),
    )
    other_events = [
        other for other in library.event_store.list_recording_events(recording) if other.id != event.id
    ]
    scores = library.scan_store.load_scores(recording, parameters).select_interval(start_s - 1, end_s + 1)
    return build_export_range(
        recording, (start_s, end_s), parameters, [event, *other_events], scores, event.kind
    )


def build_incident_range(incident: Incident, clip_path: Path | None) -> ExportRange:
    """Build the range for an incident's entire clip, in which privacy masks are already applied."""
    if clip_path is None:
        raise UserError("This incident has no clip")
    recording, alarm_s = open_clip_as_recording(incident, clip_path), incident.clip_alarm_s

    def get_boxes(time_s: float) -> list[tuple[Box, str]]:
        is_during_event = -_BOX_LEAD_IN_S <= time_s - alarm_s <= incident.duration_s + _BOX_LEAD_OUT_S
        return (
            [(incident.box, _format_label(incident.kind, incident.score))]
            if is_during_event and any(incident.box)
            else []
        )

    items, model = [EventListItem.from_event(incident)], {"name": incident.model}
    return ExportRange(
        recording,
        0.0,
        recording.duration_s,
        incident.kind,
        items,
        model,
        (),
        get_boxes,
        alarm_s,
        incident.clip_stream,
        incident.describe_clip_fallback(),
    )
