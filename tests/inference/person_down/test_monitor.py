"""Timing, persistence and cost of the person-down monitor, with a scripted proposer and classifier."""

from concurrent.futures import Future

import cv2
import numpy as np
import pytest

from lightanomaly.cli.scan_options import parse_zone
from lightanomaly.inference.person_down.monitor import PersonDownMonitor
from lightanomaly.inference.person_down.proposals import Proposal
from lightanomaly.inference.verifier.jobs import VerifierError
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import find_events

BOX = (0.25, 0.5, 0.75, 0.75)


def create_texture(seed, shape):
    cells = np.random.default_rng(seed).integers(0, 256, (shape[0] // 10, shape[1] // 10), np.uint8)
    return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_NEAREST)


class Room:
    """Renders a textured object at `BOX`, and acts as the monitor's proposer and job runner."""

    def __init__(self, probability=0.9, failure_count=0):
        self.probability, self.failure_count = probability, failure_count
        self.job_count = self.proposal_count = 0
        self.pose = None

    def propose_boxes(self, gray, region):
        self.proposal_count += 1
        return [] if self.pose is None else [Proposal(BOX, 0.1)]

    def submit_job(self, job, priority):
        self.job_count += 1
        future = Future()
        if self.job_count <= self.failure_count:
            future.set_exception(VerifierError("the job timed out"))
        else:
            future.set_result(self.probability)
        return future

    def find_events(self, get_pose, duration_s=60, step_s=0.5, get_records=lambda _: [], **settings):
        """Return the events while `get_pose(time_s)` gives the object's texture seed, or None without it."""
        settings = DetectionSettings(**settings)
        monitor = PersonDownMonitor(self, self, settings, not settings.kinds_off)
        background, records = create_texture(0, (120, 160)), []
        for time_s in np.arange(0, duration_s, step_s).tolist():
            gray, self.pose = background.copy(), get_pose(time_s)
            if self.pose is not None:
                gray[60:90, 40:120] = create_texture(self.pose, (30, 80))
            tracked = get_records(time_s)
            records += [
                *tracked,
                *monitor.process_step(time_s, gray, tracked, lambda g=gray: cv2.merge([g] * 3)),
            ]
        events = find_events(records, {"fall": 0.5, "person_down": 0.5})
        return [(event.kind, event.start_s, event.stayed_down) for event in events]


@pytest.mark.parametrize(("start_s", "person_down_s"), [(0, 30), (12, 30), (0, 10), (12, 45)])
def test_still_person_alarms_after_the_set_time_at_the_cost_of_one_embedding(start_s, person_down_s):
    room = Room()
    events = room.find_events(lambda t: 1 if t >= start_s else None, person_down_s=person_down_s)
    assert (events, room.job_count) == ([("person_down", start_s + person_down_s, False)], 1)


@pytest.mark.parametrize("pose", [None, 1], ids=["empty", "furniture"])
def test_static_room_is_checked_once(pose):
    room = Room(probability=0.01)
    assert room.find_events(lambda _: pose, duration_s=300) == []
    assert (room.proposal_count, room.job_count) == (1, int(pose is not None))


def test_person_who_gets_up_before_the_set_time_raises_nothing():
    assert Room().find_events(lambda t: 1 if t < 28 else None) == []


def test_person_who_keeps_moving_on_the_floor_raises_one_event():
    assert Room().find_events(lambda t: 1 + int(t // 3) * (t > 8), 120) == [("person_down", 30, False)]


def test_occlusion_neither_restarts_the_timer_nor_splits_the_event():
    events = Room().find_events(lambda t: None if 20 < t < 26 or 40 < t < 50 else 1, 100)
    assert events == [("person_down", 30, False)]


def test_person_is_found_when_only_keyframes_arrive():
    assert Room().find_events(lambda _: 1, step_s=4) == [("person_down", 32, False)]


def test_failed_job_is_retried():
    assert Room(failure_count=2).find_events(lambda _: 1) == [("person_down", 30, False)]


@pytest.mark.parametrize(("area", "event_count"), [("0.2,0.4,0.8,0.8", 0), ("0,0,1,0.45", 1)])
def test_exempt_zone_suppresses_only_the_person_inside_it(area, event_count):
    assert len(Room().find_events(lambda _: 1, zones=[parse_zone(f"exempt:{area}")])) == event_count


def get_lost_track_records(time_s):
    """Return the records of a person who falls at 10 s, and whose track is lost at 17 s."""
    return (
        [TrackScores(time_s, 1, BOX, {"fall": float(time_s == 10)}, time_s - 10)] if 10 <= time_s < 17 else []
    )


@pytest.mark.parametrize("kinds_off", [(), ("person_down",)])
@pytest.mark.parametrize(("rise_s", "has_stayed_down"), [(17, False), (100, True)])
def test_fall_whose_track_is_lost_escalates_while_its_pixels_stay(kinds_off, rise_s, has_stayed_down):
    events = Room().find_events(
        lambda t: 1 if 10 <= t < rise_s else None,
        100,
        get_records=get_lost_track_records,
        kinds_off=kinds_off,
    )
    assert events == [("fall", 10, has_stayed_down)]
