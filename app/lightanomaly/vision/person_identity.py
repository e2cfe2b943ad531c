"""Re-identifies the person of an event across track breaks and ID switches, which are common on the floor."""

from collections.abc import Sequence

from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.detections import Box, TrackScores

_MIN_SAME_LOCATION_OVERLAP = 0.3
"""The intersection over the smaller area from which two boxes are at the same location."""
_MAX_BYSTANDER_OVERLAP = 0.1
"""A track with less overlap than this with the person's box belongs to someone else."""
_MIN_DUPLICATE_OVERLAP = 0.6
"""Two tracks of one step need this overlap to be duplicates of one person."""
MAX_EVIDENCE_GAP_S = 5.0
"""The longest time without a down record after which the person still counts as continuously down."""


def is_same_location(first: Box, second: Box) -> bool:
    """Return whether two boxes overlap enough to show one person at different times."""
    return compute_overlap(first, second) >= _MIN_SAME_LOCATION_OVERLAP


class PersonIdentity:
    """The tracks and the location of one person who fell or is down, and for how long they have been down."""

    def __init__(self, record: TrackScores) -> None:
        self.track_ids = {record.track}
        self.bystander_ids: set[int] = set()
        """Tracks that were seen apart from this person."""
        self.first_down_s = record.time - record.down_s
        self.last_down_s = record.time
        self.down_s = record.down_s
        """The duration of continuous evidence that the person is down, over all of `track_ids`."""
        self._first_box = self._box = record.box

    def compute_affinity(self, record: TrackScores) -> float:
        """Return the overlap of `record` with this location, plus 1 for a known ID; 0 for no match.

        An ID alone matches only within `MAX_EVIDENCE_GAP_S`, because its person may have walked away since.
        """
        overlap = self._compute_overlap(record.box)
        is_at_location = overlap >= _MIN_SAME_LOCATION_OVERLAP
        is_recent = record.time - self.last_down_s <= MAX_EVIDENCE_GAP_S
        if record.track in self.track_ids and (is_at_location or is_recent):
            return 1 + overlap
        return overlap if is_at_location else 0.0

    def add_evidence(self, record: TrackScores) -> None:
        """Follow `record`, which shows this person falling or down."""
        gap_s = record.time - self.last_down_s
        self.down_s = max(record.down_s, self.down_s + gap_s if gap_s <= MAX_EVIDENCE_GAP_S else 0.0)
        self.last_down_s = record.time
        if record.track not in self.bystander_ids:
            self.track_ids.add(record.track)
            self._box = record.box

    def add_bystanders(self, records: Sequence[TrackScores]) -> None:
        """Remember the tracks among one step's `records` that belong to someone else.

        Such a track is far from this person, or coexists with their track and is no duplicate of it.
        """
        own_record = next((record for record in records if record.track in self.track_ids), None)
        for record in records:
            if record.track in self.track_ids:
                continue
            is_distinct = own_record is not None and (
                compute_overlap(record.box, own_record.box) < _MIN_DUPLICATE_OVERLAP
                or (own_record.down_s > MAX_EVIDENCE_GAP_S and not record.down_s)
            )
            if is_distinct or self._compute_overlap(record.box) < _MAX_BYSTANDER_OVERLAP:
                self.bystander_ids.add(record.track)

    def _compute_overlap(self, box: Box) -> float:
        return max(compute_overlap(box, self._box), compute_overlap(box, self._first_box))
