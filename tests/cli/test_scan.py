"""End-to-end tests of `lightanomaly scan`: JSON and table output, errors and signals."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lightanomaly.cli.scan_options import build_detection_settings
from tests.support.media import (  # noqa: F401
    H264_OPTIONS,
    corrupt_file,
    needs_ffmpeg,
    run_ffmpeg,
    truncate_file,
    write_numbered_video,
)

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")
EXPECTED_CONTAINER_RESULTS = {
    "bad-audio.mp4": ("ok", 11.2),
    "cut-short.mp4": ("partial", 35.2),
    "fragmented.mp4": ("ok", 1.0),
    "h263.3gp": ("ok", 1.0),
    "mpeg2.ps": ("ok", 0.1),
    "mpeg4.avi": ("ok", 4.1),
    "no-duration.mkv": ("ok", 35.2),
    "no-duration.webm": ("ok", 4.9),
    "raw.264": ("ok", 0.1),
    "raw.265": ("ok", 1.0),
    "rotated.mp4": ("ok", 1.9),
    "sound-only.ts": ("failed", 0),
    "starts-at-10s.ts": ("ok", 10.0),
    "ten-bit-av1.mp4": ("ok", 4.2),
    "variable-rate.mp4": ("ok", 34.5),
    "wide-pixels.mp4": ("ok", 5.0),
}


def parse_json_lines(process):
    assert "Traceback" not in process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


@pytest.fixture
def clip(tmp_path):
    return write_numbered_video(tmp_path / "clip.mp4", seconds=1)


@pytest.fixture
def fall_clip(shared):
    return shared / "footage/urfall/fall/fall-01.mp4"


def test_low_frame_rate_video_is_flagged(cli, tmp_path):
    for rate in (1, 2):
        run_ffmpeg(
            "-f", "lavfi", "-i", f"testsrc=s=160x120:r={rate}:d=8", *H264_OPTIONS, tmp_path / f"{rate}.mp4"
        )
    process = cli("scan", tmp_path, "--json")
    assert [(result["status"], result.get("too_slow")) for result in parse_json_lines(process)] == [
        ("ok", True),
        ("ok", None),
    ]
    assert "1.mp4: under 2 pictures a second" in process.stderr
    assert cli("scan", tmp_path).stdout.count("most events are missed") == 1


def test_third_party_containers_give_expected_status_and_duration(cli, shared):
    process = cli("scan", shared / "containers", "--json")
    results = parse_json_lines(process)
    assert process.returncode == 1
    assert [result["path"] for result in results] == [
        str(shared / "containers" / name) for name in EXPECTED_CONTAINER_RESULTS
    ]
    for result, (status, duration_s) in zip(results, EXPECTED_CONTAINER_RESULTS.values(), strict=True):
        assert (result["status"], result["duration_s"]) == (status, pytest.approx(duration_s, abs=0.07))
        assert (result["error"] is None) == (status == "ok")
        gap_s = sum(gap["end_s"] - gap["start_s"] for gap in result["gaps"])
        assert result["analysed_s"] + gap_s == pytest.approx(result["duration_s"], abs=0.01)
    assert results[1]["analysed_s"] == pytest.approx(0.5, abs=0.07)
    # The MKV file is a screen recording of a blank page, and the WebM file is black.
    assert [Path(result["path"]).name for result in results if result["gaps"]] == [
        "cut-short.mp4",
        "no-duration.mkv",
        "no-duration.webm",
    ]


def test_fall_is_reported_in_json_and_table(cli, fall_clip):
    process = cli("scan", fall_clip, "--json")
    [result] = parse_json_lines(process)
    [event] = result["events"]
    assert (process.returncode, result["status"], result["error"]) == (0, "ok", None)
    assert 2 < event["start_s"] <= event["end_s"] <= result["duration_s"]
    assert result["peak"][event["kind"]] == event["score"]
    table = cli("scan", fall_clip).stdout
    assert f"{event['kind']} at 00:00:0{event['start_s']:.1f}" in table
    assert "1 event in 1 video" in table


def test_full_frame_ignore_zone_suppresses_the_fall(cli, fall_clip):
    assert parse_json_lines(cli("scan", fall_clip, "--json", "--zone", "ignore:0,0,1,1"))[0]["events"] == []


def test_invalid_inputs_report_errors_and_valid_ones_are_scanned(cli, tmp_path, clip):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("Minutes of the meeting\n" * 50)
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.mp4")
    run_ffmpeg("-f", "lavfi", "-i", "color=s=8200x16:d=0.1", *H264_OPTIONS, tmp_path / "wide.mp4")
    truncate_file(write_numbered_video(tmp_path / "unfinished.mp4"))
    corrupt_file(write_numbered_video(tmp_path / "damaged.mp4"))
    for non_video_name in ("Thumbs.db", "._clip.mp4"):
        (tmp_path / non_video_name).write_bytes(b"\0\5\26\7")
    process = cli("scan", ".", "absent.mp4", "--json", cwd=tmp_path)
    results = {result["path"]: result for result in parse_json_lines(process)}
    assert process.returncode == 1
    assert results.pop("clip.mp4")["status"] == "ok"
    expected_errors = {
        "damaged.mp4": "damaged at 00:00:0",
        "empty.mp4": "empty",
        "sound.mp4": "no video",
        "text.mp4": "not a video",
        "unfinished.mp4": "cut off",
        "wide.mp4": "8192",
        "absent.mp4": "no such file",
    }
    assert list(results) == list(expected_errors)
    for name, cause in expected_errors.items():
        assert cause in results[name]["error"]
        assert results[name]["status"] == ("partial" if name == "damaged.mp4" else "failed")
    assert "Thumbs.db: skipped" in process.stderr
    assert "._clip.mp4: skipped" in process.stderr


def test_missing_file_gives_a_one_line_error(cli, tmp_path):
    process = cli("scan", "absent.mp4", cwd=tmp_path)
    assert (process.returncode, process.stdout, process.stderr) == (
        1,
        "",
        "lightanomaly: absent.mp4: there is no such file\n",
    )


def test_directory_without_videos_exits_with_status_1(cli, tmp_path):
    process = cli("scan", tmp_path)
    assert (process.returncode, "no video" in process.stderr) == (1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid some of these names")
def test_special_filenames_open_and_are_escaped(cli, tmp_path, clip):
    names = [
        "two words.mp4",
        "café 廊下.MP4",
        "12:30.mp4",
        "-dash.mp4",
        "%03d.mp4",
        "pipe:0",
        "0",
        "[red]x[.mp4",
    ]
    names += ["\x1b[2Jx.mp4", os.fsdecode(b"caf\xe9.mp4"), "./clip.mp4"]
    for name in names[:-1]:
        shutil.copy(clip, tmp_path / name)
    process = cli("scan", "--json", "--", *names, cwd=tmp_path)
    assert [(result["path"], result["status"]) for result in parse_json_lines(process)] == [
        (name, "ok") for name in names
    ]
    table = cli("scan", "--", *names, cwd=tmp_path)
    assert (table.returncode, "[red]x[.mp4" in table.stdout, "\x1b" in table.stdout) == (0, True, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kinds", "dancing"], "Unknown kind dancing"),
        (["--cluster", "host:port"], "not a Dask scheduler"),
        (["--model", "absent"], "No model named absent"),
        (["--sensitivity", "extreme"], "Unknown sensitivity"),
        (["--zone", "intrusion:0,0,640,360"], "from 0 to 1"),
        (["rtsp://admin:hunter2@127.0.0.1/live"], "use lightanomaly monitor"),
    ],
)
def test_usage_error_gives_one_line_and_status_2(cli, arguments, cause):
    process = cli("scan", "clip.mp4", *arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert cause in process.stderr
    assert "hunter2" not in process.stderr


def test_options_tolerate_case_and_whitespace():
    detection_settings = build_detection_settings(
        ["Running, loitering,"], "HIGH", ["Intrusion: 0,0; 1,0  .5,1"], 30, has_baseline_footage=True
    )
    assert detection_settings.kinds == ("running", "loitering", "intrusion", "unusual")
    assert (detection_settings.sensitivity, detection_settings.zones[0].points) == (
        "high",
        ((0, 0), (1, 0), (0.5, 1)),
    )


def test_loiter_time_enables_loitering(cli, clip):
    assert "loitering" in json.loads(cli("scan", clip, "--loiter-time", 60, "--json").stdout)["peak"]


def test_insufficient_baseline_footage_is_rejected(cli, clip):
    process = cli("scan", clip, "--normal", clip)
    assert (process.returncode, "add more" in process.stderr) == (1, True)


def test_scan_does_not_import_large_optional_modules(clip):
    command = [sys.executable, "-X", "importtime", "-m", "lightanomaly", "scan", clip, "--json"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " av\n" in import_log
    assert not [
        name for name in ("tensorflow", "sklearn", "PySide6", "distributed") if f" {name}\n" in import_log
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bar_goes_to_stderr_and_stdout_stays_json(clip):
    master_fd, slave_fd = os.openpty()
    command = [sys.executable, "-m", "lightanomaly", "scan", clip, "--json"]
    process = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=slave_fd, env=os.environ | {"TERM": "xterm"}
    )
    assert b"Scanning" in os.read(master_fd, 65536)
    os.close(master_fd)
    os.close(slave_fd)
    assert json.loads(process.stdout)["status"] == "ok"


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("termination", ["interrupt", "kill", "closed pipe"])
def test_terminated_scan_leaves_no_traceback_or_worker(tmp_path, clip, termination):
    for number in range(300):
        os.link(clip, tmp_path / f"{number}.mp4")
    command = [sys.executable, "-m", "lightanomaly", "scan", tmp_path, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as scan:
        scan.stdout.readline()
        if termination == "closed pipe":
            scan.stdout.close()
        elif termination == "kill":
            scan.kill()
        else:
            os.killpg(scan.pid, signal.SIGINT)
        # The workers inherit this pipe, so it reaches EOF only after all of them have exited.
        assert "Traceback" not in scan.stderr.read()
    assert scan.returncode != 0
