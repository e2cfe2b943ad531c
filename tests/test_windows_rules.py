"""Emulates the rules of Windows that differ from POSIX. These tests also run there."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import av
import pytest

from lightanomaly.cli import wildcards
from lightanomaly.notifications import sound
from lightanomaly.settings import autostart
from lightanomaly.utils import file_sharing, standard_streams
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.console_signals import list_console_signals
from lightanomaly.utils.database import StoreError
from lightanomaly.utils.url import Url
from lightanomaly.video.stream import error_codes
from lightanomaly.video.stream.open_errors import translate_open_error
from lightanomaly.video.stream.timestamps import TimestampEstimator
from tests.support.incidents import add_incident, store  # noqa: F401


@pytest.fixture
def emulate_windows(monkeypatch):
    """Return a function that replaces `sys` in one module, so that libraries still see the real platform."""

    def replace_sys(module, **attributes):
        monkeypatch.setattr(module, "sys", fake_sys := SimpleNamespace(platform="win32", **attributes))
        return fake_sys

    return replace_sys


@pytest.fixture
def open_handles(monkeypatch):
    """Maps a file name to the number of renames from or onto it that fail with a sharing violation."""
    remaining_counts, original_replace = {}, Path.replace

    def replace_unless_open(source, target):
        for name in (source.name, Path(target).name):
            if remaining_counts.get(name):
                remaining_counts[name] -= 1
                error = PermissionError(13, "The file is being used by another process")
                error.winerror = 32
                raise error
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(file_sharing, "time", SimpleNamespace(sleep=lambda _: None))
    return remaining_counts


def test_wildcards_expand_to_sorted_files_and_leave_other_arguments(emulate_windows, tmp_path, monkeypatch):
    emulate_windows(wildcards)
    monkeypatch.chdir(tmp_path)
    for name in ("b.mp4", "a.mp4", "[M][0].dav", "M0.dav"):
        Path(name).touch()
    literal_arguments = ["--out=*.mp4", "rtsp://host/*?a=1", "*.avi", "[M][0].dav", "~$a.mp4"]
    assert wildcards.expand_wildcards(["scan", "*.mp4", "[M]*.dav", *literal_arguments]) == [
        *("scan", "a.mp4", "b.mp4", "[M][0].dav"),
        *literal_arguments,
    ]
    assert Path(wildcards.expand_wildcards(["~/absent.mp4"])[0]) == Path.home() / "absent.mp4"


def test_redirected_output_is_utf8_and_missing_streams_are_replaced(emulate_windows, monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    fake_sys = emulate_windows(standard_streams, stdout=io.TextIOWrapper(io.BytesIO(), "cp1251"), stderr=None)
    standard_streams.configure_standard_streams()
    with contextlib.closing(fake_sys.stderr):
        for stream in (fake_sys.stdout, fake_sys.stderr):
            print("640×360 大厅", end="", file=stream, flush=True)
    assert fake_sys.stdout.buffer.getvalue().decode() == "640×360 大厅"


def test_command_prints_any_text_under_a_legacy_code_page(store):  # noqa: F811
    add_incident(store, "a", kind="跌倒×")
    result = subprocess.run(
        [sys.executable, "-m", "lightanomaly", "incidents", "list"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1251"},
    )
    assert result.returncode == 0 and rb"\u8dcc\u5012\xd7" in result.stdout


@pytest.mark.parametrize(
    ("program", "is_frozen", "expected_command"),
    [
        (r"C:\A B\python.exe", False, r'"C:\A B\pythonw.exe" -m lightanomaly'),
        (r"C:\App\lightanomaly.exe", True, r"C:\App\lightanomaly-window.exe"),
    ],
)
def test_autostart_keeps_the_state_directory_and_opens_no_console(
    emulate_windows, monkeypatch, home, program, is_frozen, expected_command
):
    emulate_windows(autostart, executable=program, frozen=is_frozen)
    monkeypatch.setitem(sys.modules, "winreg", winreg := MagicMock())
    autostart.set_start_at_login(True)
    command_line = winreg.SetValueEx.call_args.args[-1]
    assert command_line == f"{expected_command} {subprocess.list2cmdline(['--home', str(home.resolve())])}"
    winreg.QueryValueEx.return_value = "another installation", 1
    autostart.set_start_at_login(False)
    winreg.DeleteValue.assert_not_called()
    winreg.QueryValueEx.return_value = command_line, 1
    autostart.set_start_at_login(False)
    winreg.DeleteValue.assert_called_once()


def test_home_option_selects_the_state_directory(tmp_path, monkeypatch):
    from lightanomaly.cli import scan, window
    from lightanomaly.settings import paths

    monkeypatch.setattr(window, "get_display_error", lambda: "There is no display")
    monkeypatch.setattr(scan, "command", lambda *_, **__: None)
    window.command(home=tmp_path / "other")
    assert paths.get_data_directory() == tmp_path / "other"


def test_atomic_write_outlasts_a_brief_reader_and_keeps_the_file_otherwise(open_handles, tmp_path):
    open_handles["a.toml"] = 3
    write_atomically(path := tmp_path / "a.toml", b"first")
    open_handles["a.toml"] = 100
    with pytest.raises(PermissionError):
        write_atomically(path, b"second")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"first"


def test_denied_directory_fails_quickly(monkeypatch, tmp_path):
    """`os.access` ignores Windows ACLs, so `tempfile` takes a denial for a name collision."""
    denied_open = MagicMock(side_effect=[PermissionError(13, "Access is denied")] * 1000)
    monkeypatch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt", "open": denied_open}))
    with pytest.raises(OSError):
        write_atomically(tmp_path / "a", b"")
    assert denied_open.call_count <= 100


def test_open_clip_is_deleted_once_it_closes_and_never_in_part(open_handles, store):  # noqa: F811
    add_incident(store, "a", clip_bytes=10, clip="whole")
    open_handles["a.mp4"] = 100
    with pytest.raises(StoreError, match="another process"):
        store.delete_incidents(["a"])
    assert store.get_clip_path("a").is_file()
    open_handles["a.mp4"] = 2
    store.delete_incidents(["a"])
    assert not store.get_incident("a") and not list(store.clip_directory.iterdir())


def test_alarm_plays_through_winsound_and_can_be_stopped(emulate_windows, monkeypatch):
    emulate_windows(sound)
    monkeypatch.setitem(sys.modules, "winsound", winsound := MagicMock())
    sound.play_sound("alarm", should_stop=lambda: True)
    started_path, stopped_path = (call.args[0] for call in winsound.PlaySound.call_args_list)
    assert Path(started_path).is_file() and stopped_path is None


@pytest.mark.parametrize(
    ("code", "expected_cause"), [(107, "connection refused"), (138, "did not answer in time")]
)
def test_c_runtime_socket_errors_of_ffmpeg_are_named(emulate_windows, code, expected_cause):
    emulate_windows(error_codes)
    error = av.error.UndefinedError(code, f"Error number -{code} occurred")
    assert expected_cause in str(translate_open_error(error, Url.parse("rtsp://127.0.0.1/a"), 1))


def test_ctrl_break_is_a_console_signal(monkeypatch):
    monkeypatch.setattr(signal, "SIGBREAK", 21, raising=False)
    assert list_console_signals() == [signal.SIGINT, 21]


@pytest.mark.parametrize("has_pts", [True, False])
def test_stream_times_tolerate_the_coarse_monotonic_clock(has_pts):
    """Before Python 3.13, `time.monotonic` on Windows advances in steps of 1/64 s."""
    estimator, previous_arrival_s = TimestampEstimator(), 0.0
    for index in range(1500):
        arrival_s = int(index / 25 * 64) / 64
        estimate = estimator.estimate_timestamp(
            index / 25 if has_pts else None, arrival_s, arrival_s - previous_arrival_s
        )
        previous_arrival_s = arrival_s
        assert estimate.time_s == pytest.approx(index / 25, abs=0.02)
        assert not estimate.is_discontinuity and estimate.lag_s < 0.05
