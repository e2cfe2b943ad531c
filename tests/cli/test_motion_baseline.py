"""Fitting the motion baseline from the command line, and the notices about an incomplete baseline."""

import json
import shutil

import numpy as np
import pytest

from lightanomaly.live.baseline_store import load_baseline, save_baseline
from lightanomaly.settings.schema import Camera
from lightanomaly.settings.store import SettingsStore
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from tests.support.live import MonitorProcess
from tests.support.rtsp import find_free_port
from tools.synthetic.video import write_video


def render_sliding_block(path, seconds, top, speed):
    background, block = (
        np.random.default_rng(1).integers(40, 120, (2, 24, 32, 3), np.uint8).repeat(5, 1).repeat(5, 2)
    )

    def render_frame(time):
        image, left = background.copy(), round(abs(time * speed % 240 - 120))
        image[top : top + 35, left : left + 35] = 2 * block[:35, :35]
        return image

    return write_video(path, render_frame, seconds, fps=5)


@pytest.fixture(scope="module")
def normal_video(tmp_path_factory):
    return render_sliding_block(tmp_path_factory.mktemp("usual") / "slow.mp4", 64, top=5, speed=10)


@pytest.fixture(scope="module")
def anomalous_video(tmp_path_factory):
    return render_sliding_block(
        tmp_path_factory.mktemp("odd") / "abnormal" / "fast.mp4", 2.6, top=80, speed=30
    )


def test_commands_report_an_incomplete_baseline(cli, anomalous_video):
    assert "unusual is still learning (" in cli("scan", anomalous_video, "--kinds", "unusual").stdout
    result = json.loads(cli("scan", anomalous_video, "--kinds", "unusual", "--json").stdout)
    assert 0 < result["unusual_learned"] < 1 and result["unusual_ready_s"] is None
    assert "still learning" in cli("monitor", anomalous_video, "--kinds", "unusual", "--duration", 0.2).stdout
    assert (
        "still learning in 1 of 1 clips"
        in cli("evaluate", anomalous_video.parent, "--kinds", "unusual").stdout
    )


def test_evaluate_uses_the_fitted_baseline(cli, normal_video, anomalous_video):
    metrics = json.loads(cli("evaluate", anomalous_video.parent, "--normal", normal_video, "--json").stdout)
    assert (metrics["recall"], metrics["unusual_learning_clips"]) == (1, 0)


def test_monitor_fits_the_baseline_before_playing_a_file(cli, normal_video, anomalous_video):
    process = cli("monitor", anomalous_video, "--normal", normal_video, "--json")
    *incidents, stats = map(json.loads, process.stdout.splitlines())
    assert (process.returncode, stats["cameras"][0]["unusual_learned"]) == (0, 1)
    assert "unusual" in [incident["kind"] for incident in incidents]


@pytest.fixture
def camera_with_baseline():
    SettingsStore().update_values(
        cameras=(Camera(id="hall", name="hall", source=f"rtsp://127.0.0.1:{find_free_port()}/a"),)
    )
    save_baseline("hall", MotionBaseline(MotionBaseline().to_arrays() | {"seen_s": np.float32(60)}))


def test_insufficient_footage_is_rejected_and_keeps_the_baseline(camera_with_baseline, anomalous_video):
    with MonitorProcess("--normal", anomalous_video) as monitor:
        assert "add more" in monitor.wait_for_line(type="notice", kind="learning")["message"]
        monitor.stop()
    assert load_baseline("hall").fit_progress == 1


def test_monitor_reports_an_interrupted_baseline_fit(cli, camera_with_baseline, normal_video, tmp_path):
    for number in range(20):
        shutil.copy(normal_video, tmp_path / f"{number}.mp4")
    process = cli("monitor", "--normal", tmp_path, "--duration", 0.5, "--loiter-time", 3)
    assert process.returncode == 1 and "nothing was taught" in process.stderr
    assert "--loiter-time has no effect" in process.stderr
    assert load_baseline("hall").fit_progress == 1
