"""Tests of `lightanomaly monitor` and `lightanomaly doctor`."""

import json
import re
import signal

import psutil
import pytest

from lightanomaly.incidents.store import IncidentStore
from lightanomaly.inference.verifier.availability import MISSING_WEIGHTS_MESSAGE
from lightanomaly.settings.schema import Camera, Destination, NotificationSettings
from lightanomaly.settings.store import SettingsStore
from tests.support.live import MonitorProcess
from tests.support.rtsp import find_free_port, make_clip, rtsp  # noqa: F401
from tests.support.scenes import DEMO_PATH


@pytest.fixture(scope="module")
def short_clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("room") / "room.mp4", seconds=2, options=("-g", 5))


def test_fall_on_saved_camera_is_printed_and_stored(rtsp, tmp_path):  # noqa: F811
    camera = rtsp.add_camera(
        "cam", make_clip(tmp_path / "demo.mp4", DEMO_PATH, seconds=12, size="640x360", rate=25)
    )
    SettingsStore().update_values(cameras=(Camera(name="hall", source=camera.url),))
    with MonitorProcess() as monitor:
        incident = monitor.wait_for_line(type="incident", camera="hall", kind="fall")
        sockets = psutil.Process(monitor.process.pid).net_connections()
        assert [(connection.status, connection.raddr.port) for connection in sockets] == [
            ("ESTABLISHED", rtsp.port)
        ]
        assert "tensorflow" not in str(psutil.Process(monitor.process.pid).memory_maps())
        assert monitor.stop() == 0
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", incident["at"]) and incident["score"] > 0
    assert (monitor.lines[0]["state"], monitor.lines[-1]["type"], monitor.stderr_lines) == (
        "live",
        "stats",
        [f"lightanomaly: {MISSING_WEIGHTS_MESSAGE}\n"],
    )
    (stats,) = monitor.lines[-1]["cameras"]
    assert set(stats) == {"name", "analysed_hz", "dropped", "lag_p95_s"} and stats["analysed_hz"] > 0
    assert IncidentStore().get_clip_path(incident["id"])


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_signal_stops_monitor_cleanly_while_camera_stalls(verifier_weights, rtsp, short_clip, stop_signal):  # noqa: F811
    camera = rtsp.add_camera("hall", short_clip)
    with MonitorProcess(camera.url, camera.url) as monitor:
        for name in ("hall", "hall 2"):
            monitor.wait_for_line(camera=name, state="live")
        camera.suspend_stream()
        monitor.process.send_signal(stop_signal)
        assert monitor.wait_for_exit() == 0
    assert [camera["name"] for camera in monitor.lines[-1]["cameras"]] == ["hall", "hall 2"]
    assert monitor.stderr_lines == []


def test_low_frame_rate_file_is_reported(cli, tmp_path):
    result = cli("monitor", make_clip(tmp_path / "slow.mp4", DEMO_PATH, seconds=4, rate=1))
    assert result.returncode == 0 and "slow.mp4: under 2 pictures a second" in result.stderr


def test_monitor_exits_after_files_and_reports_missing_file(cli, short_clip, tmp_path):
    result = cli("monitor", short_clip, tmp_path / "missing.mp4", "--json", "--kinds", "running,unusual")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 2 and "missing.mp4" in result.stderr
    assert "the verifier is not installed" in result.stderr
    assert json.loads(result.stdout)["cameras"][0]["name"] == "room.mp4"


def test_unreachable_camera_prints_one_error_line(cli, verifier_weights):
    result = cli("monitor", f"rtsp://127.0.0.1:{find_free_port()}/hall", "--duration", 2, "--json")
    assert result.returncode == 1
    assert result.stderr == "lightanomaly: hall: offline (unreachable: connection refused)\n"
    assert [json.loads(line)["type"] for line in result.stdout.splitlines()] == ["health", "stats"]


def test_failing_destination_is_reported_as_fault():
    webhook = Destination(name="Desk", kind="webhook", url=f"http://127.0.0.1:{find_free_port()}/hook")
    SettingsStore().update_values(notifications=NotificationSettings(destinations=(webhook,)))
    with MonitorProcess(f"rtsp://127.0.0.1:{find_free_port()}/hall") as monitor:
        assert "Desk" in monitor.wait_for_line(type="fault", kind="notification")["message"]


@pytest.mark.parametrize("arguments", [(), ("a.mp4", "--kinds", "flying"), ("a.mp4", "--model", "none")])
def test_usage_error_exits_with_status_2(cli, arguments):
    result = cli("monitor", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_doctor_estimates_capacity_and_reports_failed_checks(cli, home):
    home.mkdir()
    (home / "settings.toml").write_text("modle = 1\n")
    result = cli("doctor", "--json")
    results_by_check = {line["check"]: line for line in map(json.loads, result.stdout.splitlines())}
    assert result.returncode == 1
    assert {"sound", "display", "keyring", "disk", "models"} <= results_by_check.keys()
    assert [check for check, line in results_by_check.items() if line["status"] == "failed"] == ["settings"]
    assert "lightanomaly setup" in results_by_check["verifier"]["detail"]
    assert results_by_check["cameras 360p"]["cameras"] > results_by_check["cameras 1080p"]["cameras"]
    assert [path.name for path in home.iterdir()] == ["settings.toml"]
