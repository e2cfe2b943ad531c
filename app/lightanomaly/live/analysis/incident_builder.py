"""Converts the events of one source into incidents and incident updates."""

import math
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from lightanomaly.incidents.dispatcher import IncidentChange
from lightanomaly.incidents.models import Incident, IncidentUpdate, get_utc_now
from lightanomaly.inference.pipeline import PipelineResult
from lightanomaly.inference.verifier.candidates import VERIFIED_KINDS
from lightanomaly.live.source_config import PipelineConfig
from lightanomaly.live.source_state import SourceState
from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.video.frame import VideoFrame
from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.events import FALL_MEMORY_S, Event, EventChange, EventKey, find_duplicate_event
from lightanomaly.vision.kinds import PERSON_DOWN, ZONE_BASED_KINDS, get_kind_spec, get_kind_warm_up_s
from lightanomaly.vision.person_identity import is_same_location
from lightanomaly.vision.zones import apply_privacy_masks

_SNAPSHOT_SIZE_PX = 960
"""Longer side of an incident's JPEG snapshot."""
_MAX_TRACKED_INCIDENT_COUNT = 64
"""Bounds the memory used to match later event changes and file replays to their incidents."""
_REACQUIRE_TIMEOUT_S = 5.0
"""Time that a new pipeline may take to reacquire the tracks of its predecessor."""


class IncidentSink(Protocol):
    """The methods of `IncidentManager` that a builder uses. In a shard, a proxy implements them."""

    def create_incident(self, incident: Incident, jpeg: bytes | None) -> object:
        """Register a new incident with its optional snapshot."""

    def update_incident(self, incident_id: str, update: IncidentUpdate) -> object:
        """Apply `update` to an incident."""

    def reraise_alarm(
        self, incident_id: str, change: IncidentChange, update: IncidentUpdate | None = None
    ) -> Incident | None:
        """Return an incident to the alarm queue. The result is None if it no longer exists."""


@dataclass(slots=True)
class _TrackedIncident:
    """An incident and the event that currently extends it."""

    incident_id: str
    event: Event
    is_history_pending: bool
    """Whether the post-event scores have yet to be stored."""
    has_ended: bool = False
    prior_duration_s: float = 0.0
    """Duration accumulated by events of earlier pipelines, before `event` started."""


class IncidentBuilder:
    """Incident state machine of one source. It runs on the thread of its stream processor."""

    def __init__(self, source_state: SourceState, sink: IncidentSink) -> None:
        self._source_state = source_state
        self._sink = sink
        self._config = source_state.pipeline_config
        self._frame: VideoFrame | None = None
        self._tracked_incidents: dict[EventKey, _TrackedIncident] = {}
        self._suppressed_events: dict[EventKey, Event] = {}
        """Open events that started while the source was not armed."""
        self._suppressed_escalations: dict[Event, float] = {}
        """Falls that escalated while `fall` was not armed, with the media time their person was last seen."""
        self._interrupted_incidents: dict[str, tuple[_TrackedIncident, float]] = {}
        """Incidents ended by a pipeline replacement or a reconnect, with their resume deadline, by kind."""

    def process_result(
        self, result: PipelineResult, config: PipelineConfig, frame: VideoFrame | None, is_end_of_input: bool
    ) -> None:
        """Create and update incidents for one pipeline result.

        Args:
            result: A result that is already published in the source's `AnalysisOutput`.
            config: Configuration of the pipeline that produced `result`.
            frame: The most recent frame, used for snapshots.
            is_end_of_input: Whether pending score windows must be stored now.
        """
        self._config, self._frame = config, frame
        for change in result.changes:
            self._apply_event_change(change)
        if self._suppressed_events:
            self._raise_suppressed_events(result.time)
        self._raise_suppressed_escalations(result.time)
        after_s = self._source_state.config.clip_settings.after_s
        for tracked in self._tracked_incidents.values():
            is_window_complete = is_end_of_input or result.time >= tracked.event.start_s + after_s
            if tracked.is_history_pending and is_window_complete:
                self._store_score_window(tracked)

    def record_interruption(self, final_result: PipelineResult, loiter_s: float) -> None:
        """Remember zone incidents that a pipeline replacement ended, so that they do not alarm twice.

        Args:
            final_result: The result of flushing the replaced pipeline.
            loiter_s: Dwell time that the new pipeline needs before it reports loitering.
        """
        ongoing_incidents = {
            kind: tracked
            for kind, (tracked, deadline_s) in self._interrupted_incidents.items()
            if final_result.time <= deadline_s
        }
        for event in (change.event for change in final_result.changes):
            if tracked := self._tracked_incidents.get(event.key):
                ongoing_incidents[event.kind] = tracked
        self._interrupted_incidents = {
            kind: (
                ongoing_incidents[kind],
                final_result.time + get_kind_warm_up_s([kind], loiter_s) + _REACQUIRE_TIMEOUT_S,
            )
            for kind in ZONE_BASED_KINDS
            if kind in ongoing_incidents
        }

    def _is_armed(self, kind: str) -> bool:
        return self._source_state.config.get_kind_arming_state(kind) == "armed"

    def _find_zone_name(self, event: Event) -> str:
        """Return the name of a zone of the event's kind that contains the person, or an empty string."""
        zones = (
            zone for zone in self._config.detection_settings.zones if zone.kind == event.kind and zone.name
        )
        return next((zone.name for zone in zones if zone.contains_feet(event.box)), "")

    def _apply_event_change(self, change: EventChange) -> None:
        event = change.event
        if change.change == "ended":
            self._end_incident(event)
        elif change.change == "raised":
            if self._resume_incident(event):
                return
            if self._is_armed(event.kind):
                self._raise_incident(event, event.start_s)
            else:
                self._suppressed_events[event.key] = event
        elif self._is_armed(event.kind):
            self._raise_stayed_down_alarm(event)
        else:
            self._suppressed_escalations[event] = self._frame.time_s if self._frame else event.end_s

    def _end_incident(self, event: Event) -> None:
        self._suppressed_events.pop(event.key, None)
        if tracked := self._tracked_incidents.get(event.key):
            tracked.event, tracked.has_ended = event, True
            duration_s = tracked.prior_duration_s + event.end_s - event.start_s
            update_faults = IncidentUpdate(score=event.score, duration_s=duration_s)
            self._sink.update_incident(tracked.incident_id, update_faults)
            if (
                event.kind == PERSON_DOWN
            ):  # A reconnect ends the event, while the person stays where they are.
                deadline_s = event.end_s + get_kind_spec(event.kind).end_gap_s
                self._interrupted_incidents[event.kind] = tracked, deadline_s

    def _resume_incident(self, event: Event) -> bool:
        """Attach `event` to an interrupted incident of its kind. Return whether there was one."""
        interrupted_incident, deadline_s = self._interrupted_incidents.pop(event.kind, (None, 0.0))
        if (
            interrupted_incident is None
            or not interrupted_incident.event.end_s <= event.start_s <= deadline_s
        ):
            return False
        if get_kind_spec(event.kind).is_per_person and not is_same_location(
            interrupted_incident.event.box, event.box
        ):
            return False
        prior_duration_s = (
            interrupted_incident.prior_duration_s + event.start_s - interrupted_incident.event.start_s
        )
        self._tracked_incidents[event.key] = _TrackedIncident(
            interrupted_incident.incident_id,
            event,
            is_history_pending=False,
            prior_duration_s=prior_duration_s,
        )
        return True

    def _raise_stayed_down_alarm(self, event: Event) -> None:
        """Alarm again for the fall's incident, or create one if it was suppressed or deleted."""
        tracked = self._tracked_incidents.get(event.key)
        update_faults = IncidentUpdate(stayed_down=True)
        if not (tracked and self._sink.reraise_alarm(tracked.incident_id, "stayed_down", update_faults)):
            self._raise_incident(event, self._frame.time_s if self._frame else event.end_s)

    def _raise_suppressed_events(self, time_s: float) -> None:
        """Raise events that started while the source was not armed and are still above threshold."""
        scores = self._source_state.output.latest_detections.scores
        for event in list(self._suppressed_events.values()):
            if self._is_armed(event.kind) and scores.get(event.kind, 0.0) >= self._config.thresholds.get(
                event.kind, math.inf
            ):
                del self._suppressed_events[event.key]
                self._raise_incident(event, max(event.start_s, time_s))

    def _raise_suppressed_escalations(self, time_s: float) -> None:
        """Raise `person_down` once it is armed, for someone whose suppressed fall absorbed that score."""
        threshold = self._config.thresholds.get(PERSON_DOWN, math.inf)
        for fall, last_seen_s in list(self._suppressed_escalations.items()):
            if not 0 <= time_s - last_seen_s <= FALL_MEMORY_S:
                del self._suppressed_escalations[fall]
                continue
            for _, box, scores in self._source_state.output.latest_detections.tracks:
                if not compute_overlap(box, fall.box):
                    continue
                self._suppressed_escalations[fall] = time_s
                if (score := scores.get(PERSON_DOWN, 0.0)) >= threshold and self._is_armed(PERSON_DOWN):
                    del self._suppressed_escalations[fall]
                    self._raise_incident(Event(PERSON_DOWN, time_s, time_s, score, fall.track, box), time_s)
                    break

    def _raise_incident(self, event: Event, time_s: float) -> None:
        source_state, frame = self._source_state, self._frame
        if not source_state.is_live and self._reraise_replayed_event(event):
            return
        latency_s = time.monotonic() - frame.arrival_s + frame.lag_s if frame else 0.0
        if frame and source_state.is_live:
            latency_s += max(0.0, frame.time_s - time_s)  # A verified event starts before `frame`.
        incident = Incident(
            camera_id=source_state.id,
            camera_name=source_state.camera.name,
            kind=event.kind,
            at=get_utc_now() - timedelta(seconds=latency_s),
            score=event.score,
            box=event.box,
            model=self._config.bundle.manifest.name,
            curve=self._get_score_window(event.kind, time_s),
            live=source_state.is_live,
            media_s=time_s,
            stayed_down=event.stayed_down,
            priority=source_state.camera.watch.get_priority(event.kind),
            zone=self._find_zone_name(event),
            clip="recording" if source_state.is_live else "none",
        )
        self._sink.create_incident(incident, self._encode_snapshot(frame) if frame else None)
        if source_state.clip_recorder:
            source_state.clip_recorder.start_clip(incident.id, time_s)
        source_state.output.alarm_markers.append((time_s, event.kind))
        self._tracked_incidents[event.key] = _TrackedIncident(
            incident.id, event, is_history_pending=time_s == event.start_s
        )
        if len(self._tracked_incidents) > _MAX_TRACKED_INCIDENT_COUNT:
            del self._tracked_incidents[next(iter(self._tracked_incidents))]

    def _encode_snapshot(self, frame: VideoFrame) -> bytes:
        # Use the current zones: they may be newer than those of the pipeline.
        zones = self._source_state.config.zones
        return encode_jpeg(apply_privacy_masks(frame.to_rgb(_SNAPSHOT_SIZE_PX), zones))

    def _reraise_replayed_event(self, event: Event) -> bool:
        """Reuse the incident of an event that a replayed file repeats. Return whether there was one."""
        # An open event is concurrent with `event`, so it is another person's.
        ended_incidents = {
            tracked.event: tracked for tracked in self._tracked_incidents.values() if tracked.has_ended
        }
        if (original := find_duplicate_event(event, ended_incidents)) is None:
            return False
        incident_id = ended_incidents[original].incident_id
        self._tracked_incidents[event.key] = _TrackedIncident(incident_id, event, is_history_pending=False)
        return self._sink.reraise_alarm(incident_id, "raised") is not None

    def _store_score_window(self, tracked: _TrackedIncident) -> None:
        tracked.is_history_pending = False
        event = tracked.event
        if score_window := self._get_score_window(event.kind, event.start_s):
            scores = [event.score]
            # The window has first-stage scores, which are not those of a verified event.
            if not (tracked.has_ended or (self._config.is_verified and event.kind in VERIFIED_KINDS)):
                scores += [score for offset_s, score in score_window if offset_s >= 0]
            update_faults = IncidentUpdate(curve=score_window, score=max(scores))
            self._sink.update_incident(tracked.incident_id, update_faults)

    def _get_score_window(self, kind: str, alarm_time_s: float) -> tuple[tuple[float, float], ...]:
        """Return (seconds from the alarm, score) pairs over the time range of the incident's clip."""
        settings = self._source_state.config.clip_settings
        return tuple(
            (round(time_s - alarm_time_s, 2), round(scores[kind], 3))
            for time_s, scores in self._source_state.output.score_history
            if kind in scores and -settings.before_s <= time_s - alarm_time_s <= settings.after_s
        )
