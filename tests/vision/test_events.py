"""Event debouncing, frame sampling and SG3I crops."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import STAYED_DOWN_S, find_events
from lightanomaly.vision.kinds import EVENT_END_GAP_S
from lightanomaly.vision.sampling import get_tick_index
from lightanomaly.vision.sg3i import crop_square, find_motion_box, stack_frames

BOX = (0.1, 0.1, 0.2, 0.3)


def make_records(scores, kind="violence", track=1, down_from=None):
    return [
        TrackScores(
            i / 5, track, BOX, {kind: score}, max(i / 5 - down_from, 0) if down_from is not None else 0
        )
        for i, score in enumerate(scores)
    ]


@given(st.lists(st.floats(0, 1), max_size=200), st.floats(0.05, 0.95))
def test_events_cover_exactly_the_scores_over_the_threshold(scores, threshold):
    steps = make_records(scores)
    events = find_events(steps, {"violence": threshold})
    above_threshold = [r for r in steps if r.scores["violence"] >= threshold]
    assert all(any(e.start_s <= r.time <= e.end_s for e in events) for r in above_threshold)
    assert {e.start_s for e in events} <= {r.time for r in above_threshold}
    assert all(
        next_event.start_s - previous_event.end_s > EVENT_END_GAP_S
        for previous_event, next_event in pairwise(events)
    )


def test_person_who_stays_down_yields_one_escalated_event():
    scores = [0.9] * 3 + [0.0] * 37 + [0.9] * 3 + [0.0] * int(STAYED_DOWN_S * 5)
    [event] = find_events(make_records(scores, "fall", down_from=0), {"fall": 0.5})
    assert event.stayed_down


@pytest.mark.parametrize(("box", "escalates"), [((0.1, 0.2, 0.3, 0.4), True), ((0.6, 0.2, 0.9, 0.4), False)])
def test_new_track_escalates_fall_only_at_the_fall_location(box, escalates):
    fall = TrackScores(5, 1, (0.1, 0.1, 0.3, 0.4), {"fall": 0.9})
    [event] = find_events([fall, TrackScores(22, 2, box, {"fall": 0.0}, down_s=16)], {"fall": 0.5})
    assert event.stayed_down == escalates


def test_second_fall_after_getting_up_yields_second_event():
    events = find_events(make_records([0.9] + [0.0] * 40 + [0.9], "fall"), {"fall": 0.5})
    assert [e.stayed_down for e in events] == [False, False]


def test_a_second_person_alarms_while_the_first_is_down():
    first = make_records([0.9] + [0.0] * 50, "fall", down_from=0)
    second = make_records([0.0] * 40 + [0.9], "fall", track=2)
    events = find_events(sorted(first + second, key=lambda r: r.time), {"fall": 0.5})
    assert [e.track for e in events] == [1, 2]


@given(st.sampled_from([10, 12.5, 15, 24, 25, 29.97, 30, 50, 60]))
def test_every_frame_rate_fills_every_tick(rate):
    assert {get_tick_index(frame / rate, 0.1) for frame in range(int(rate * 5))} >= set(range(49))


@given(st.integers(1, 700), st.integers(1, 700), st.floats(0, 1), st.floats(0, 1), st.floats(2, 1200))
def test_crop_square_accepts_any_roi_centered_in_the_image(height, width, x, y, side):
    roi = x * (width - 1) - side / 2, y * (height - 1) - side / 2, side
    patch = crop_square(np.full((height, width), 200, np.uint8), roi, 64)
    assert patch.shape == (64, 64) and patch.max() == 200


def test_motion_box_encloses_the_moving_region():
    frames = [np.zeros((240, 320), np.uint8) for _ in range(3)]
    assert find_motion_box(stack_frames(frames)) is None
    for index, frame in enumerate(frames):
        frame[120:180, 160 + 10 * index : 190 + 10 * index] = 255
    assert np.allclose(find_motion_box(stack_frames(frames)), (0.5, 0.5, 210 / 320, 0.75), atol=0.04)
