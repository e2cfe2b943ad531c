"""The incident state machine, driven with synthetic event changes and no threads."""

from dataclasses import replace

import pytest

from lightanomaly.incidents.dispatcher import EventDispatcher
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.inference.pipeline import PipelineResult
from lightanomaly.live.analysis.incident_builder import IncidentBuilder
from lightanomaly.live.analysis.output import LatestDetections
from lightanomaly.live.source_config import PipelineConfig, SourceConfig
from lightanomaly.live.source_state import SourceState
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.vision.events import Event, EventChange
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from tests.support.fake_pipeline import create_fake_model


class BuilderHarness:
    """An `IncidentBuilder` connected to a real incident manager."""

    def __init__(self, store):
        self.manager = IncidentManager(store, EventDispatcher(), lambda _: False)
        config = PipelineConfig(
            create_fake_model(), DetectionSettings(), {"fall": 0.6, "person_down": 0.5}, MotionBaseline()
        )
        camera = Camera(name="Hall", source="rtsp://127.0.0.1/hall")
        self.source_state = SourceState(SourceConfig(camera, config), is_live=True)
        self.builder = IncidentBuilder(self.source_state, self.manager)

    @property
    def alarms(self):
        """The unacknowledged incidents."""
        return self.manager.alarm_queue.alarms

    def set_armed(self, is_armed):
        """Arm or disarm the camera."""
        camera = self.source_state.camera.model_copy(update={"armed": is_armed})
        self.source_state.set_config(replace(self.source_state.config, camera=camera))

    def process_step(self, time_s, change=None, kind="fall", start_s=0.0, score=0.9, track_id=1):
        """Process a step with the current `score` and an optional event change, and return its result."""
        event = Event(kind, start_s, time_s, score, track_id, (0, 0, 1, 1))
        result = PipelineResult(time_s, True, (), (EventChange(change, event),) if change else (), 0.0)
        self.source_state.output.latest_detections = LatestDetections(
            [(track_id, event.box, {kind: score})], {kind: score}
        )
        self.builder.process_result(result, self.source_state.pipeline_config, None, is_end_of_input=False)
        return result


@pytest.fixture
def harness():
    """A builder for an armed live camera."""
    store = IncidentStore()
    yield BuilderHarness(store)
    store.close()


def test_ended_event_sets_duration_and_peak_score(harness):
    harness.process_step(0.0, "raised", score=0.7)
    harness.process_step(3.0, "ended", score=0.95)
    assert [(alarm.duration_s, alarm.score) for alarm in harness.alarms] == [(3.0, 0.95)]


@pytest.mark.parametrize(("score", "expected_times_s"), [(0.9, [2.0]), (0.3, [])])
def test_suppressed_event_alarms_after_arming_only_above_threshold(harness, score, expected_times_s):
    harness.set_armed(False)
    harness.process_step(0.0, "raised")
    assert harness.alarms == ()
    harness.set_armed(True)
    harness.process_step(2.0, score=score)
    assert [alarm.media_s for alarm in harness.alarms] == expected_times_s


@pytest.mark.parametrize("is_deleted", [False, True])
def test_person_down_alarms_again_after_acknowledgement_or_deletion(harness, is_deleted):
    harness.process_step(0.0, "raised")
    (fall,) = harness.alarms
    dismiss_incident = harness.manager.delete_incident if is_deleted else harness.manager.acknowledge_incident
    dismiss_incident(fall.id, "Ada")
    harness.process_step(20.0, "stayed_down")
    (alarm,) = harness.alarms
    assert (alarm.id != fall.id) == is_deleted


@pytest.mark.parametrize(("restart_s", "expected_durations_s"), [(6.0, [20.0]), (12.0, [4.0, 8.0])])
def test_intrusion_resumes_its_incident_only_shortly_after_pipeline_replacement(
    harness, restart_s, expected_durations_s
):
    harness.process_step(0.0, "raised", "intrusion")
    harness.builder.record_interruption(harness.process_step(4.0, "ended", "intrusion"), loiter_s=60)
    harness.process_step(restart_s, "raised", "intrusion", restart_s)
    harness.process_step(20.0, "ended", "intrusion", restart_s)
    assert [alarm.duration_s for alarm in harness.alarms] == expected_durations_s


@pytest.mark.parametrize("is_live", [True, False])
def test_simultaneous_falls_are_separate_incidents_that_escalate_separately(harness, is_live):
    harness.source_state.is_live = is_live
    harness.process_step(0.0, "raised", track_id=1)
    harness.process_step(0.0, "raised", track_id=2)
    first_fall, second_fall = harness.alarms
    for fall in (first_fall, second_fall):
        harness.manager.acknowledge_incident(fall.id, "Ada")
    harness.process_step(15.0, "stayed_down", track_id=1)
    assert [alarm.id for alarm in harness.alarms] == [first_fall.id]


def test_person_down_does_not_alarm_again_after_a_reconnect(harness):
    harness.process_step(30.0, "raised", "person_down", 30.0)
    harness.process_step(40.0, "ended", "person_down", 30.0)
    harness.process_step(45.0, "raised", "person_down", 45.0)
    assert [(alarm.kind, alarm.severity) for alarm in harness.alarms] == [("person_down", 4)]


def test_person_who_fell_while_disarmed_alarms_as_person_down_after_arming(harness):
    harness.set_armed(False)
    for time_s, change in ((0.0, "raised"), (4.0, "ended"), (15.0, "stayed_down")):
        harness.process_step(time_s, change)
    harness.set_armed(True)
    for time_s in (35.0, 36.0):
        harness.process_step(time_s, kind="person_down")
    assert [alarm.kind for alarm in harness.alarms] == ["person_down"]
