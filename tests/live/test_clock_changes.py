"""Behavior of the engine when the wall clock jumps."""

import time
from datetime import timedelta

from lightanomaly.incidents.models import get_utc_now
from lightanomaly.live import coverage_recorder, retention_worker
from lightanomaly.live.analysis import incident_builder
from lightanomaly.live.api import commands
from lightanomaly.settings.schema import RetentionSettings
from tests.support.polling import wait_until


def test_clock_change_neither_loses_nor_reorders_incidents(
    rtsp, periodic_fall_clip, fake_pipeline, start_engine, short_post_event, monkeypatch
):
    """Also covers system sleep, which the engine observes as a forward jump."""

    class OffsetClock:
        offset_s, monotonic = 0.0, time.monotonic

        @classmethod
        def time(cls):
            return time.time() + cls.offset_s

    monkeypatch.setattr(retention_worker, "time", OffsetClock)
    monkeypatch.setattr(coverage_recorder, "time", OffsetClock)
    monkeypatch.setattr(
        incident_builder, "get_utc_now", lambda: get_utc_now() + timedelta(seconds=OffsetClock.offset_s)
    )
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", periodic_fall_clip).url)
    for count, offset_s in enumerate((0, -3600, 9e7), 1):
        OffsetClock.offset_s = offset_s
        wait_until(lambda count=count: len(engine.listener.get_incidents("raised")) >= count)
    gap = wait_until(lambda: engine.find_fault("unwatched"))
    assert "slept" in gap.message
    engine.send_command(commands.AcknowledgeFault(fault_id=gap.id))
    assert not engine.get_state().faults
    assert [incident.id for incident in engine.get_state().alarms[:3]] == [
        incident.id for incident in engine.listener.get_incidents("raised")[:3]
    ]
    engine.send_command(
        commands.AcknowledgeIncident(incident_id=engine.wait_for_clip(engine.wait_for_alarm()).id)
    )
    engine.settings.update_values(retention=RetentionSettings(days=29))
    time.sleep(2)
    engine.stop()
    raised_ids = [incident.id for incident in engine.listener.get_incidents("raised")]
    assert [incident.id for incident in reversed(engine.store.list_incidents())] == raised_ids
