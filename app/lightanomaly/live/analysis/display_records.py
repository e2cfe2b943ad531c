"""Reduces the records of a pipeline result to one per person, for display."""

from collections.abc import Iterable

from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.detections import TrackScores

_MIN_SAME_PERSON_OVERLAP = 0.5


def merge_records_by_person(records: Iterable[TrackScores]) -> list[TrackScores]:
    """Return the latest record of each track, with the scores of a floor site at its position added.

    The result at the end of input holds several steps of each track. A person who is down has both a track
    and a floor site, which has a negative ID. A site without such a track keeps its own record.
    """
    latest_records = {record.track: record for record in sorted(records, key=lambda record: record.time)}
    for site in [record for record in latest_records.values() if record.track < 0]:
        for track in latest_records.values():
            is_down = track.track >= 0 and track.down_s > 0
            if is_down and compute_overlap(track.box, site.box) >= _MIN_SAME_PERSON_OVERLAP:
                scores = dict(track.scores)
                scores |= {kind: max(score, scores.get(kind, 0.0)) for kind, score in site.scores.items()}
                latest_records[track.track] = TrackScores(
                    track.time, track.track, track.box, scores, track.down_s
                )
                del latest_records[site.track]
                break
    return list(latest_records.values())
