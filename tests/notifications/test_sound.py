"""Sound playback and audio diagnosis, with stubs for the system programs."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stubs are shell scripts")


def run_with_stub_programs(tmp_path, code, **programs):
    """Print `code` in a subprocess, because playsound3 selects its backend at import time."""
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = [sys.executable, "-c", f"from lightanomaly.notifications.sound import *; print({code})"]
    return subprocess.run(
        command,
        env={"PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout


@pytest.mark.parametrize(
    ("sink", "mute", "volume", "said"),
    [
        ("speakers", "no", 100, "None"),
        ("auto_null", "no", 100, "no sound output device"),
        ("speakers", "yes", 100, "muted"),
        ("speakers", "no", 0, "muted"),
    ],
)
def test_audio_diagnosis_checks_device_regardless_of_player_exit_code(tmp_path, sink, mute, volume, said):
    pactl = (
        f"case $1 in get-default-sink) echo {sink};; get-sink-mute) echo Mute: {mute};;"
        f" *) echo 'Volume: front-left: 1 / {volume:3}% / 0.00 dB';; esac"
    )
    assert said in run_with_stub_programs(tmp_path, "diagnose_audio_output()", ffplay="exit 0", pactl=pactl)


def test_missing_player_is_reported_and_playback_does_not_raise(tmp_path):
    assert "no sound player" in run_with_stub_programs(
        tmp_path, "play_sound('alarm') or diagnose_audio_output()"
    )


def test_alsa_utils_alone_plays_sound_and_reports_mute(tmp_path):
    aplay = f'echo "${{2##*/}}" >> "{tmp_path}/played"'
    amixer = "echo '  Mono: Playback 60 [69%] [-20.25dB] [off]'"
    code = "play_sound('alarm') or diagnose_audio_output()"
    assert "muted" in run_with_stub_programs(tmp_path, code, aplay=aplay, amixer=amixer)
    assert (tmp_path / "played").read_text().split() == ["alarm.wav"]


def test_alarm_and_fault_play_different_files(tmp_path):
    ffplay = f'for last; do :; done; [ -s "$last" ] && echo "${{last##*/}}" >> "{tmp_path}/played"; exit 0'
    run_with_stub_programs(tmp_path, "play_sound('alarm'), play_sound('fault')", ffplay=ffplay)
    assert (tmp_path / "played").read_text().split() == ["alarm.wav", "fault.wav"]
