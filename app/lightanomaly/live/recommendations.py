"""Derives settings recommendations from a camera's stored scores and verdicts."""

import time
from collections.abc import Mapping
from datetime import timedelta

from lightanomaly.incidents.models import Incident, IncidentFilter, get_utc_now
from lightanomaly.incidents.retention_clock import DAY_S
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.live.api.snapshots import TuningRecommendation
from lightanomaly.live.source_config import PipelineConfig
from lightanomaly.live.source_state import SourceState
from lightanomaly.vision.event_counts import AlarmCounts, count_alarms
from lightanomaly.vision.kinds import RULE_KINDS, SENSITIVITIES, UNUSUAL, format_kind
from lightanomaly.vision.priority import LIFE_SAFETY_KINDS

_HISTORY_DAYS = 7
_MAX_INCIDENT_COUNT = 5000
_MAJORITY_FRACTION = 0.7
"""A recommendation must address at least this fraction of the false alarms."""
_CLUSTER_RADIUS = 0.12
"""Maximum distance between box centers in one cluster, in normalized image coordinates."""


def count_alarms_by_sensitivity(store: IncidentStore, source_state: SourceState) -> AlarmCounts:
    """Count each kind's alarms per sensitivity over the last day's armed time with the current model."""
    pipeline_config = source_state.pipeline_config
    records = store.coverage_store.load_track_scores(
        source_state.id, pipeline_config.model_key, time.time() - DAY_S
    )
    return count_alarms(records, {level: pipeline_config.get_thresholds(level) for level in SENSITIVITIES})


def build_recommendation(
    store: IncidentStore, source_states: Mapping[str, SourceState]
) -> TuningRecommendation | None:
    """Return advice for the camera and enabled kind with the most false alarms, or None if there are none."""
    since = get_utc_now() - timedelta(days=_HISTORY_DAYS)
    query = IncidentFilter(camera_ids=tuple(source_states), verdicts=("false",), since=since)
    groups: dict[tuple[str, str], list[Incident]] = {}
    for incident in store.list_incidents(query, _MAX_INCIDENT_COUNT) if source_states else ():
        if incident.kind in source_states[incident.camera_id].pipeline_config.thresholds:
            groups.setdefault((incident.camera_id, incident.kind), []).append(incident)
    if not groups:
        return None
    (camera_id, kind), false_alarms = max(groups.items(), key=lambda item: len(item[1]))
    source_state = source_states[camera_id]
    # Genuine alarms are rare, so all that are stored count as evidence, whatever their age.
    genuine_alarms = store.list_incidents(
        IncidentFilter(kinds=(kind,), verdicts=("real",)), _MAX_INCIDENT_COUNT
    )
    advice = (
        _recommend_ignore_zone(
            kind, false_alarms, [item for item in genuine_alarms if item.camera_id == camera_id]
        )
        or _recommend_lower_sensitivity(kind, false_alarms, genuine_alarms, source_state.pipeline_config)
        or _recommend_other_change(kind)
    )
    return TuningRecommendation(
        camera_id=camera_id,
        camera_name=source_state.camera.name,
        kind=kind,
        false_alarms=len(false_alarms),
        since=since,
        text=advice,
    )


def _recommend_ignore_zone(
    kind: str, false_alarms: list[Incident], genuine_alarms: list[Incident]
) -> str | None:
    def get_box_center(incident: Incident) -> complex:
        left, top, right, bottom = incident.box
        return complex(left + right, top + bottom) / 2

    def count_nearby(position: complex, incidents: list[Incident]) -> int:
        return sum(abs(get_box_center(incident) - position) < _CLUSTER_RADIUS for incident in incidents)

    position = max(map(get_box_center, false_alarms[:100]), key=lambda item: count_nearby(item, false_alarms))
    if (count := count_nearby(position, false_alarms)) < max(
        3, _MAJORITY_FRACTION * len(false_alarms)
    ) or count_nearby(position, genuine_alarms):
        return None
    row = ("top", "middle", "bottom")[min(2, int(position.imag * 3))]
    column = ("left", "centre", "right")[min(2, int(position.real * 3))]
    return (
        f"The {row} {column} of the picture gave {count} of them. If nobody can come to harm there, draw "
        f"an ignore zone for {format_kind(kind)} only. Cost: a genuine one there would be missed too."
    )


def _recommend_lower_sensitivity(
    kind: str, false_alarms: list[Incident], genuine_alarms: list[Incident], pipeline_config: PipelineConfig
) -> str | None:
    """Return the smallest sufficient reduction that keeps this camera's genuine alarms, with its cost.

    Args:
        genuine_alarms: Of `kind`, on any camera. A life-safety kind needs some, and must keep them all.
    """
    camera_id, model_name = false_alarms[0].camera_id, pipeline_config.bundle.manifest.name
    # The scores of another model say nothing about this model's thresholds.
    comparable_false, comparable_genuine = (
        [incident for incident in group if incident.model == model_name]
        for group in (false_alarms, genuine_alarms)
    )
    current_level = pipeline_config.detection_settings.get_sensitivity(kind)
    for level in reversed(SENSITIVITIES[: SENSITIVITIES.index(current_level)]):
        threshold = pipeline_config.get_thresholds(level)[kind]
        missed_alarms = [incident for incident in comparable_genuine if incident.score < threshold]
        if any(incident.camera_id == camera_id for incident in missed_alarms) or (
            kind in LIFE_SAFETY_KINDS and (missed_alarms or not comparable_genuine)
        ):
            return None
        prevented_count = sum(incident.score < threshold for incident in comparable_false)
        if prevented_count >= _MAJORITY_FRACTION * len(false_alarms):
            cost = (
                f"it would have missed {len(missed_alarms)} of {len(comparable_genuine)} genuine on this site"
                if comparable_genuine
                else "fainter genuine ones would be missed, and this site has none yet to tell how many"
            )
            return (
                f"The sensitivity “{level}” for {format_kind(kind)} only would have prevented "
                f"{prevented_count} of them. Cost: {cost}."
            )
    return None


def _recommend_other_change(kind: str) -> str:
    name = format_kind(kind)
    if kind == UNUSUAL:
        return "Teach the camera from a folder of its ordinary days. Cost: nothing in them stays unusual."
    if kind in RULE_KINDS:
        return f"Narrow the zone or the hours of {name} only. Cost: no {name} alarm outside them."
    return (
        "Retrain from your classified alarms, so that the model learns what is ordinary in this room. "
        f"It shows any cost in missed {name} alarms before you switch."
    )
