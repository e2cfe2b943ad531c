"""Formats camera states, incidents and faults for display."""

import math
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from lightanomaly.incidents.models import Fault, Incident, Verdict
from lightanomaly.live.api.snapshots import CameraSnapshot, EngineState
from lightanomaly.ui.widgets.text import format_count
from lightanomaly.utils.timecode import format_time
from lightanomaly.vision.coverage import NO_ALARM_TYPE, PLANNED_CAUSES, STILL_LEARNING
from lightanomaly.vision.kinds import TEST_ALARM, format_kind
from lightanomaly.vision.priority import LIFE_SAFETY_KINDS


class DisplayStatus(NamedTuple):
    """Presentation of a status. It has text and an icon, so that it never depends on color alone."""

    text: str
    icon_name: str
    color_name: str


_STATUS_BY_STATE = {
    "connecting": DisplayStatus("Connecting", "clock", "muted"),
    "live": DisplayStatus("Live", "live", "good"),
    "offline": DisplayStatus("Offline", "offline", "warning"),
    "playing": DisplayStatus("Playing", "play", "accent"),
    "paused": DisplayStatus("Paused", "pause", "muted"),
    "ended": DisplayStatus("Ended", "film", "muted"),
}
PLACEMENT_HELP_TEXT = (
    "Fix your camera 2 to 3 m up in a corner, looking down across the room, so that people are seen from "
    "head to foot with the floor round them, and no window is behind them."
)
STREAMING_STATES = ("live", "overloaded")
"""Camera states in which frames are received and analyzed."""
VERDICT_LABELS: dict[Verdict, str] = {"real": "Genuine", "false": "False alarm", "unsure": "Unsure"}


def format_minutes(duration_s: float) -> str:
    """Format a duration in minutes, rounded up."""
    return f"{math.ceil(duration_s / 60)} min"


def capitalize_first(text: str) -> str:
    """Uppercase the first character, and leave the others unchanged."""
    return text[:1].upper() + text[1:]


def format_local_time(timestamp: datetime) -> str:
    """Format `timestamp` in local time, with the date unless it is today."""
    local = timestamp.astimezone()
    return local.strftime("%H:%M:%S" if local.date() == datetime.now().date() else "%Y-%m-%d %H:%M:%S")


def format_camera_name(name: str, node: str) -> str:
    """Return the camera name, followed by the node for a remote camera."""
    return f"{name} ({node})" if node else name


def is_in_planned_gap(camera: CameraSnapshot) -> bool:
    """Return whether `camera` is off schedule or its lights are out, and it has no malfunction."""
    is_working = camera.state in STREAMING_STATES or (camera.lights_out and camera.state == "covered")
    return is_working and camera.gap_cause in PLANNED_CAUSES


def get_camera_status(camera: CameraSnapshot) -> DisplayStatus:
    """Return the status of `camera`. A live camera is green only while it counts as analyzed."""
    cause = camera.gap_cause
    if cause == "snoozed" and camera.state in STREAMING_STATES:
        remaining_s = camera.snoozed_s or min(camera.kind_snoozed_s.values(), default=0)
        return DisplayStatus(f"Snoozed {format_minutes(remaining_s)}", "snooze", "warning")
    if not cause and camera.kind_snoozed_s:
        kind = max(camera.kind_snoozed_s, key=lambda kind: kind in LIFE_SAFETY_KINDS)
        subject = format_kind(kind) + (
            f" +{other_count}" if (other_count := len(camera.kind_snoozed_s) - 1) else ""
        )
        return DisplayStatus(
            f"{subject} snoozed {format_minutes(camera.kind_snoozed_s[kind])}", "snooze", "warning"
        )
    if is_in_planned_gap(camera):
        return DisplayStatus(capitalize_first(cause), "clock", "muted")
    if cause in ("disarmed", NO_ALARM_TYPE, STILL_LEARNING) and camera.state in STREAMING_STATES:
        return DisplayStatus(capitalize_first(cause), "disarmed", "warning")
    if camera.state == "ended" and camera.cause:
        return DisplayStatus("Read in part", "warning", "warning")
    return _STATUS_BY_STATE.get(camera.state) or DisplayStatus(
        capitalize_first(camera.state), "warning", "warning"
    )


def format_baseline_progress(camera: CameraSnapshot) -> str:
    """Describe the progress of the motion baseline; empty once it is ready or if `unusual` is disabled."""
    if camera.teaching is not None:
        return f"being taught {math.floor(camera.teaching * 100)}%"
    if camera.learned is not None and camera.learned < 1:
        return f"learning {math.floor(camera.learned * 100)}%"
    return ""


def get_overall_status(state: EngineState) -> DisplayStatus:
    """Summarize all live cameras. It is amber for a fault, or for any gap that is not planned."""
    cameras = [camera for camera in state.cameras if camera.playback is None]
    if not cameras:
        return DisplayStatus("No camera is being watched", "disarmed", "muted")
    analyzed_count = sum(not camera.gap_cause for camera in cameras)
    planned_counts = Counter(camera.gap_cause for camera in cameras if is_in_planned_gap(camera))
    suffix = "".join(f" · {count} {cause}" for cause, count in sorted(planned_counts.items()))
    if snoozed_count := sum(bool(camera.kind_snoozed_s) and not camera.gap_cause for camera in cameras):
        suffix += f" · {snoozed_count} partly snoozed"
    expected_count = len(cameras) - planned_counts.total()
    if analyzed_count < expected_count:
        text = f"Watching {analyzed_count} of {format_count(expected_count, 'camera')}"
        return DisplayStatus(text + suffix, "warning", "warning")
    text = f"Watching {format_count(analyzed_count, 'camera')}" if analyzed_count else "No camera is on duty"
    if any(not fault.quiet for fault in state.faults):
        return DisplayStatus(text + suffix, "warning", "warning")
    return DisplayStatus(text + suffix, *(("shield", "good") if analyzed_count else ("clock", "muted")))


def format_incident_title(incident: Incident) -> str:
    """Return the incident's kind as a title, noting a person who is still down."""
    if incident.kind == TEST_ALARM:
        return "Test alarm"
    return format_kind(incident.kind) + (", still down" if incident.stayed_down else "")


def format_incident_time(incident: Incident) -> str:
    """Return the wall-clock time for a live incident, and the media position for a file."""
    return (
        format_local_time(incident.at)
        if incident.live or incident.kind == TEST_ALARM
        else format_time(incident.media_s)
    )


def format_incident_location(incident: Incident) -> str:
    """Return the incident's camera, node and zone, or an explanation for a test alarm."""
    return (
        "Nothing is stored or sent"
        if incident.kind == TEST_ALARM
        else " · ".join(
            filter(None, (format_camera_name(incident.camera_name, incident.node), incident.zone))
        )
    )


def format_fault(fault: Fault) -> str:
    """Return the fault's message, prefixed with its camera or node unless the message names it."""
    location = format_camera_name(fault.camera_name, fault.node) if fault.camera_name else fault.node
    return (
        f"{location}: {fault.message}"
        if location and location not in fault.message
        else capitalize_first(fault.message)
    )
