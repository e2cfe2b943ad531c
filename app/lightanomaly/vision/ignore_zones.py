"""Applies ignore zones to track scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.zones import Zone


def apply_ignore_zones(records: Iterable[TrackScores], zones: Sequence[Zone]) -> tuple[TrackScores, ...]:
    """Drop each record centered in a zone for all kinds, and zero the scores that other zones apply to."""
    remaining_records = []
    for record in records:
        containing_zones = [
            zone for zone in zones if zone.kind == "ignore" and zone.contains_center(record.box)
        ]
        if not containing_zones:
            remaining_records.append(record)
        elif all(zone.applies_to for zone in containing_zones):
            scores = {
                kind: 0.0 if any(zone.is_ignoring_kind(kind) for zone in containing_zones) else score
                for kind, score in record.scores.items()
            }
            remaining_records.append(replace(record, scores=scores))
    return tuple(remaining_records)
