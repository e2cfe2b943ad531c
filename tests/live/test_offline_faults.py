"""One fault for a recorder whose cameras are all offline."""

from unittest.mock import Mock

import pytest

from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.live.offline_faults import CameraConnection, OfflineFaultTracker
from tests.support.live import RecordingListener


@pytest.fixture
def update_faults():
    """Return a function that reports 12 channels of one recorder, and returns the fault events so far."""
    listener = RecordingListener()
    tracker = OfflineFaultTracker(FaultRegistry(Mock(), Mock(dispatch_event=lambda call: call(listener))))

    def apply_states(now, offline_count, other_state="live"):
        states = ["offline"] * offline_count + [other_state] * (12 - offline_count)
        cameras = [
            CameraConnection(
                f"c{index}", f"Room {index}", f"rtsp://nvr.test:554/{index}", state, "no route", False
            )
            for index, state in enumerate(states)
        ]
        tracker.update_faults(cameras, now)
        return [(fault.camera_name, is_active) for fault, is_active in listener.faults]

    return apply_states


@pytest.mark.parametrize(("other_state", "delay_s"), [("live", 1), ("connecting", 8)])
def test_staggered_outage_and_recovery_of_recorder_is_one_fault(update_faults, other_state, delay_s):
    update_faults(0, 3, other_state)
    update_faults(delay_s, 7, other_state)
    update_faults(delay_s + 0.2, 12)
    update_faults(60, 12)
    assert update_faults(65, 5) == [("Recorder nvr.test:554", True)]
    assert update_faults(66, 0) == [("Recorder nvr.test:554", True), ("Recorder nvr.test:554", False)]


def test_camera_that_stays_offline_after_its_recorder_recovers_has_its_own_fault(update_faults):
    update_faults(0, 12)
    update_faults(1, 1)
    assert update_faults(20, 1)[1:] == [("Recorder nvr.test:554", False), ("Room 0", True)]


def test_single_offline_channel_has_its_own_fault(update_faults):
    update_faults(0, 1)
    assert update_faults(2, 1) == [("Room 0", True)]
