"""How often a recorder is sent a login that it refuses."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from lightanomaly.utils.url import Url
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream import login_backoff
from lightanomaly.video.stream.connection import StreamConnection
from tests.support.rtsp import find_free_port
from tests.support.rtsp_recorder import FakeRecorder

PATHS = [f"/Streaming/Channels/{number}02" for number in range(1, 17)]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic(), sleep=time.sleep)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(login_backoff, "time", clock)
    return clock


@pytest.fixture
def recorder():
    with closing(FakeRecorder(find_free_port(), PATHS)) as recorder:
        yield recorder


def get_error_code(url):
    try:
        StreamConnection(Url.parse(url), 20).close()
    except SourceError as error:
        return error.code
    return None


@pytest.mark.parametrize(("password", "expected_count"), [("mistyped", 3), ("mis%40typed", 4)])
def test_wrong_password_on_16_channels_is_refused_at_most_4_times_in_10_minutes(
    recorder, clock, password, expected_count
):
    urls = [recorder.build_url(path, password) for path in PATHS]
    with ThreadPoolExecutor(len(urls)) as executor:
        for _ in range(0, 601, 8):
            assert set(executor.map(get_error_code, urls)) == {"wrong_password"}
            clock.now += 8
    assert recorder.refusal_count == expected_count
    clock.now += 1800
    get_error_code(urls[0])
    assert recorder.refusal_count > expected_count


def test_child_process_shares_the_backoff(recorder, home):
    url = recorder.build_url(PATHS[0], "mis%40typed")
    assert get_error_code(url) == "wrong_password"
    script = f"import sys, {__name__} as module; print(module.get_error_code(sys.argv[1]))"
    result = subprocess.run([sys.executable, "-c", script, url], capture_output=True, text=True, check=True)
    assert (result.stdout.strip(), recorder.refusal_count) == ("wrong_password", 2)
    assert "typed" not in (home / "cache" / "logins.json").read_text()


def test_backoff_holds_without_a_writable_cache(recorder, clock, home):
    home.write_text("a file in place of the state directory")
    assert {get_error_code(recorder.build_url(path, "mistyped")) for path in PATHS} == {"wrong_password"}
    assert recorder.refusal_count == 1


def test_edited_login_is_tried_at_once(clock, rtsp, numbered_clip):
    rtsp.add_camera("hall", numbered_clip)
    with closing(FakeRecorder(rtsp.port, PATHS)) as recorder:
        url = recorder.build_url(PATHS[0], "other")
        assert get_error_code(url) == "wrong_password"
        assert get_error_code(recorder.build_url(PATHS[0])) is None
        recorder.password = "other"
        assert get_error_code(url) == "wrong_password"
        login_backoff.allow_login_attempt(Url.parse(url))
        assert (get_error_code(url), recorder.refusal_count) == (None, 1)


def test_working_channels_reconnect_until_their_own_login_is_refused(clock, rtsp, numbered_clip):
    rtsp.add_camera("hall", numbered_clip)
    with closing(FakeRecorder(rtsp.port, PATHS)) as recorder, ThreadPoolExecutor(8) as executor:
        recorder.forbidden_paths, urls = {PATHS[8]}, [recorder.build_url(path) for path in PATHS[:8]]
        assert set(executor.map(get_error_code, urls)) == {None}
        for _ in range(3):
            clock.now += 100
            assert get_error_code(recorder.build_url(PATHS[8])) == "wrong_password"
        assert get_error_code(urls[0]) is None
        clock.now += 10
        recorder.password, recorder.refusal_count = "changed", 0
        assert set(executor.map(get_error_code, urls)) == {"wrong_password"}
        assert recorder.refusal_count == 2


def test_forbidden_channel_does_not_block_the_others(clock, rtsp, numbered_clip):
    rtsp.add_camera("hall", numbered_clip)
    with closing(FakeRecorder(rtsp.port, PATHS)) as recorder:
        recorder.forbidden_paths = {PATHS[0]}
        for _ in range(3):
            assert get_error_code(recorder.build_url(PATHS[0])) == "wrong_password"
            clock.now += 8
            assert get_error_code(recorder.build_url(PATHS[1])) is None
            clock.now += 100
        assert recorder.refusal_count == 3
