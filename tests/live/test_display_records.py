"""One displayed record per person."""

from lightanomaly.live.analysis.display_records import merge_records_by_person
from lightanomaly.vision.detections import TrackScores

FLOOR_BOX, OTHER_BOX = (0.4, 0.6, 0.8, 0.9), (0.0, 0.1, 0.2, 0.3)


def test_several_steps_of_one_track_yield_the_latest():
    records = [TrackScores(time_s, 1, FLOOR_BOX, {"fall": time_s / 10}) for time_s in (1, 3, 2)]
    assert merge_records_by_person(records) == [records[1]]


def test_floor_site_merges_only_into_a_track_that_is_down_at_its_position():
    site = TrackScores(1, -100, FLOOR_BOX, {"person_down": 0.9}, 30)
    standing_record = TrackScores(1, 1, FLOOR_BOX, {"fall": 0.0})
    distant_record = TrackScores(1, 2, OTHER_BOX, {"fall": 0.0}, 5)
    assert merge_records_by_person([standing_record, distant_record, site]) == [
        standing_record,
        distant_record,
        site,
    ]
    (merged_record,) = merge_records_by_person([TrackScores(1, 3, FLOOR_BOX, {"fall": 0.2}, 5), site])
    assert (merged_record.track, merged_record.scores) == (3, {"fall": 0.2, "person_down": 0.9})
