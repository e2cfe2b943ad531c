"""Two engines on one state directory."""

import pytest

from lightanomaly.live.api import commands
from lightanomaly.live.instance_lock import EngineBusyError


def test_second_engine_is_rejected_without_affecting_first(
    rtsp, continuous_fall_clip, fake_pipeline, start_engine, cli
):
    url, first = rtsp.add_camera("hall", continuous_fall_clip).url, start_engine()
    first.save_camera("hall", url)
    alarm = first.wait_for_alarm()
    second = cli("monitor", url, "--duration", 5)
    assert (second.returncode, second.stdout) == (1, "")
    assert "already running" in second.stderr and len(second.stderr.splitlines()) == 1
    assert cli("scan", continuous_fall_clip, "--json").returncode == 0

    player = start_engine(is_files_only=True)
    player.open_source(str(continuous_fall_clip))
    assert not player.wait_for_alarm().live
    for rejected_call in (
        lambda: player.open_source(url),
        lambda: player.send_command(commands.AcknowledgeIncident(incident_id=alarm.id)),
    ):
        with pytest.raises(EngineBusyError):
            rejected_call()
    assert first.store.get_all_incident_ids() == {alarm.id} and first.get_camera("hall").state == "live"
