"""Each person who falls has one event, which escalates independently of everyone else in view."""

from pathlib import Path

import pytest

from lightanomaly.review.event_store import merge_with_reviewed_events
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.merge import merge_events
from lightanomaly.video.file.metadata import VideoMetadata
from lightanomaly.video.file.recording import Recording, Segment
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import Event, find_events

LEFT_BOX, RIGHT_BOX = (0.1, 0.5, 0.4, 0.8), (0.6, 0.5, 0.9, 0.8)


def create_track(track_id, box, start_s=0, end_s=30, fall_s=None, down_since_s=None):
    """Return 5 records a second, with a high fall score for 1 s from `fall_s`."""
    down_since_s = fall_s if down_since_s is None else down_since_s
    return [
        TrackScores(
            time_s,
            track_id,
            box,
            {"fall": 0.9 if fall_s is not None and 0 <= time_s - fall_s <= 1 else 0.0},
            0.0 if down_since_s is None else max(time_s - down_since_s, 0.0),
        )
        for time_s in (step / 5 for step in range(start_s * 5, end_s * 5))
    ]


def summarize_falls(*tracks):
    records = sorted((record for track in tracks for record in track), key=lambda record: record.time)
    return [(event.track, event.start_s, event.stayed_down) for event in find_events(records, {"fall": 0.5})]


@pytest.mark.parametrize("delay_s", [0, 1, 3, 5, 8])
def test_two_people_who_fall_have_one_escalated_event_each(delay_s):
    tracks = create_track(1, LEFT_BOX, fall_s=2), create_track(2, RIGHT_BOX, fall_s=2 + delay_s)
    assert summarize_falls(*tracks) == [(1, 2, True), (2, 2 + delay_s, True)]


def test_only_the_person_who_stays_down_escalates():
    tracks = create_track(1, LEFT_BOX, end_s=8, fall_s=2), create_track(2, RIGHT_BOX, fall_s=3)
    assert summarize_falls(*tracks) == [(1, 2, False), (2, 3, True)]


def test_bystander_who_falls_at_the_same_location_has_a_second_event():
    bystander_track = create_track(2, RIGHT_BOX, end_s=4) + create_track(2, LEFT_BOX, start_s=4, fall_s=5)
    assert summarize_falls(create_track(1, LEFT_BOX, fall_s=2), bystander_track) == [
        (1, 2, True),
        (2, 5, True),
    ]


@pytest.mark.parametrize("break_s", [3, 10])
def test_fall_whose_track_breaks_is_one_event(break_s):
    successor = create_track(2, LEFT_BOX, start_s=break_s, end_s=18, fall_s=break_s)
    assert summarize_falls(create_track(1, LEFT_BOX, end_s=break_s, fall_s=2), successor) == [(1, 2, True)]


def test_fall_escalates_although_passers_by_keep_breaking_its_track():
    fragments = [create_track(s, LEFT_BOX, start_s=s, end_s=s + 3, down_since_s=s) for s in range(7, 30, 6)]
    assert summarize_falls(create_track(1, LEFT_BOX, end_s=5, fall_s=2), *fragments) == [(1, 2, True)]


SIMULTANEOUS_FALLS = [Event("fall", 99, 101, 0.9, 1, LEFT_BOX), Event("fall", 99, 102, 0.8, 2, RIGHT_BOX)]


def test_simultaneous_falls_across_a_chunk_boundary_stay_two_events():
    chunks = [ChunkResult(0, 100, events=SIMULTANEOUS_FALLS), ChunkResult(100, events=SIMULTANEOUS_FALLS)]
    assert merge_events(chunks) == SIMULTANEOUS_FALLS


@pytest.mark.parametrize("reviewed_index", [0, 1])
def test_review_lists_both_simultaneous_falls_after_one_is_classified(reviewed_index):
    recording = Recording("Hall", (Segment(VideoMetadata(Path("hall.mp4"), duration_s=200)),))
    events = merge_with_reviewed_events(recording, SIMULTANEOUS_FALLS, "model", [])
    assert len({event.id for event in events}) == 2
    merged_events = merge_with_reviewed_events(
        recording, SIMULTANEOUS_FALLS, "model", [events[reviewed_index]]
    )
    assert sorted(merged_events, key=lambda event: event.box) == events
