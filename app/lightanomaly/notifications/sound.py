"""Plays the alarm and fault sounds and diagnoses the audio output."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import time
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from lightanomaly.settings.paths import get_resources_directory

SoundName = Literal["alarm", "fault"]
_MAX_PLAYBACK_S = 5.0
_NO_DEVICE_MESSAGE = "no sound output device was found"
_MUTED_MESSAGE = "the system's sound is muted"


def play_sound(name: SoundName, should_stop: Callable[[], bool] = lambda: False) -> None:
    """Play a sound until it ends or `should_stop` returns True.

    Blocks, because on Linux the player process is killed when the thread that started it exits.
    """
    path = get_resources_directory() / "sounds" / f"{name}.wav"
    if sys.platform == "win32":
        _play_windows_sound(path, should_stop)
        return
    import playsound3

    if not (backend := _get_backend()):
        return
    playback = playsound3.playsound(path, block=False, backend=backend)
    deadline = time.monotonic() + _MAX_PLAYBACK_S
    while playback.is_alive():
        if should_stop() or time.monotonic() > deadline:
            playback.stop()
            break
        time.sleep(0.05)


def _play_windows_sound(path: Path, should_stop: Callable[[], bool]) -> None:
    """Play with `winsound`. playsound3 would prefer Media Player, or ffplay, which opens a console window."""
    if sys.platform == "win32":
        import winsound

        with wave.open(str(path)) as file:
            deadline = time.monotonic() + min(_MAX_PLAYBACK_S, file.getnframes() / file.getframerate())
        with contextlib.suppress(RuntimeError):  # No output device, which `diagnose_audio_output` reports.
            winsound.PlaySound(str(path), winsound.SND_FILENAME | winsound.SND_ASYNC)
            while time.monotonic() < deadline:
                if should_stop():
                    winsound.PlaySound(None, 0)
                    break
                time.sleep(0.05)


def _get_backend() -> str | None:
    """Return the playsound3 back end. It offers ALSA only with mpg123, which WAV files do not need."""
    import playsound3

    return playsound3.DEFAULT_BACKEND or ("alsa" if shutil.which("aplay") else None)


def diagnose_audio_output() -> str | None:
    """Return why an alarm would be inaudible, or None.

    Slow: it queries the audio system, because players exit successfully even without an output device.
    """
    if sys.platform == "win32":
        return _diagnose_windows_audio() if ctypes.WinDLL("winmm").waveOutGetNumDevs() else _NO_DEVICE_MESSAGE
    if not _get_backend():
        return "no sound player is installed (install alsa-utils, ffmpeg or GStreamer's tools)"
    if sys.platform == "darwin":
        volume = _read_command_output("osascript", "-e", "get volume settings") or ""
        return _MUTED_MESSAGE if "output muted:true" in volume or "output volume:0," in volume else None
    return _diagnose_linux_audio()


def _diagnose_windows_audio() -> str | None:
    import comtypes
    from pycaw.utils import AudioUtilities

    comtypes.CoInitialize()  # Each thread that uses COM must call it; repeated calls are allowed.
    volume = AudioUtilities.GetSpeakers().EndpointVolume
    return _MUTED_MESSAGE if volume.GetMute() or volume.GetMasterVolumeLevelScalar() == 0 else None


def _diagnose_linux_audio() -> str | None:
    if (sink := _read_command_output("pactl", "get-default-sink")) is not None:
        if sink in ("", "auto_null", "@DEFAULT_SINK@"):
            return _NO_DEVICE_MESSAGE
        is_muted = _read_command_output("pactl", "get-sink-mute", "@DEFAULT_SINK@") == "Mute: yes"
        return (
            _MUTED_MESSAGE
            if is_muted
            or " 0% " in (_read_command_output("pactl", "get-sink-volume", "@DEFAULT_SINK@") or "")
            else None
        )
    if (volume := _read_command_output("wpctl", "get-volume", "@DEFAULT_AUDIO_SINK@")) and volume.startswith(
        "Volume:"
    ):
        return _MUTED_MESSAGE if "MUTED" in volume or volume == "Volume: 0.00" else None
    channels = [
        line for line in (_read_command_output("amixer", "get", "Master") or "").split("\n") if "%]" in line
    ]
    if channels and all("[off]" in channel or "[0%]" in channel for channel in channels):
        return _MUTED_MESSAGE
    outputs = Path("/dev/snd").glob("pcmC*D*p")
    return None if any(os.access(output, os.W_OK) for output in outputs) else _NO_DEVICE_MESSAGE


def _read_command_output(*command: str) -> str | None:
    """Return the command's standard output, or None if it is not installed or fails."""
    if not shutil.which(command[0]):
        return None
    try:
        result = subprocess.run(
            command, capture_output=True, timeout=3, check=True, env=os.environ | {"LC_ALL": "C"}
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.decode(errors="replace").strip()
