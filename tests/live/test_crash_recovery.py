"""Consistency of stored incidents and clips after write failures and process kills."""

import json
import random
import signal
import subprocess
import sys
import time

import psutil
import pytest

from lightanomaly.incidents.store import IncidentStore
from lightanomaly.video.file.source import FileSource
from tests.support.live import MonitorProcess
from tests.support.polling import wait_until

FAKE_PIPELINE_PROGRAM = ("-m", "tests.support.fake_pipeline")


def assert_store_consistent(store):
    """Check database integrity, and that every listed clip exists and decodes completely."""
    assert store.database.fetch_rows("PRAGMA integrity_check") == [("ok",)]
    for incident in store.list_incidents(limit=-1):
        path = store.get_clip_path(incident.id)
        assert path or incident.clip in ("none", "recording")
        if path:
            with FileSource(path) as clip:
                assert (
                    list(clip.read_frames())
                    and clip.read_report.describe_error(clip.header_duration_s) is None
                )
                assert incident.clip != "whole" or clip.read_report.end_s >= incident.clip_alarm_s + 0.3


@pytest.mark.skipif(sys.platform != "linux", reason="sets the limits of another process")
def test_alarms_continue_while_disk_writes_fail(rtsp, periodic_fall_clip, fake_pipeline):
    """A file size limit makes every write fail, like a full disk."""
    with MonitorProcess(
        rtsp.add_camera("hall", periodic_fall_clip).url, program=FAKE_PIPELINE_PROGRAM
    ) as monitor:
        monitor.wait_for_line(type="incident")
        process = psutil.Process(monitor.process.pid)
        original_limit = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (100, original_limit[1]))
        monitor.wait_for_line(type="fault", kind="disk_full", active=True)
        initial_count = len(monitor.find_lines(type="incident"))
        wait_until(lambda: len(monitor.find_lines(type="incident")) > initial_count)
        process.rlimit(psutil.RLIMIT_FSIZE, original_limit)
        monitor.wait_for_line(type="fault", kind="disk_full", active=False)
        assert monitor.stop() == 0
    store = IncidentStore()
    assert [incident.id for incident in reversed(store.list_incidents())] == [
        line["id"] for line in monitor.find_lines(type="incident")
    ]
    assert all(store.get_snapshot(incident.id) for incident in store.list_incidents())
    assert store.list_undispatched_incidents() == []
    assert "Traceback" not in "".join(monitor.stderr_lines)
    assert_store_consistent(store)


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_fifty_kills_lose_no_reported_incident_and_list_no_corrupt_clip(
    rtsp, continuous_fall_clip, fake_pipeline
):
    url = rtsp.add_camera("hall", continuous_fall_clip).url
    rng = random.Random(0)
    reported_ids = set()
    command = [sys.executable, *FAKE_PIPELINE_PROGRAM, "--forking", "monitor", "--json", *[url] * 3]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as fork_server:
        for kill_index in range(50):
            print(file=fork_server.stdin, flush=True)
            lines = map(json.loads, fork_server.stdout)
            monitor_process = psutil.Process(next(lines)["pid"])
            if kill_index % 3:
                reported_ids.add(next(line["id"] for line in lines if line["type"] == "incident"))
            time.sleep(0.7 * rng.random() ** 2)
            monitor_process.kill()
            while (line := next(lines))["type"] != "ended":
                reported_ids |= {line["id"]} if line["type"] == "incident" else set()
            assert line["signal"] == signal.SIGKILL
    store = IncidentStore()
    assert len(reported_ids) >= 33 and reported_ids <= store.get_all_incident_ids()
    assert {"whole", "partial"} <= {incident.clip for incident in store.list_incidents(limit=-1)}
    assert_store_consistent(store)


@pytest.mark.skipif(sys.platform != "linux", reason="sets the limits of another process")
def test_clean_stop_on_full_disk_names_unsaved_incidents(rtsp, periodic_fall_clip, fake_pipeline):
    url = rtsp.add_camera("hall", periodic_fall_clip).url
    with MonitorProcess(url, program=FAKE_PIPELINE_PROGRAM) as monitor:
        monitor.wait_for_line(type="health")
        psutil.Process(monitor.process.pid).rlimit(psutil.RLIMIT_FSIZE, (100, 100))
        initial_count = len(monitor.find_lines(type="incident"))
        wait_until(lambda: len(monitor.find_lines(type="incident")) > initial_count)
        assert monitor.stop() == 1
    assert "were not saved" in "".join(monitor.stderr_lines)
