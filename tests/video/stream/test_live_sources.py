"""Timing, authentication and failures of network streams and webcams."""

import time
import traceback
from itertools import islice

import pytest

from lightanomaly.video.factory import open_source
from lightanomaly.video.source import SourceError
from tests.support.fake_cameras import CAMERA_PASSWORD
from tests.support.rtsp import find_free_port

TIMEOUT_S = 20


def test_mjpeg_timestamps_follow_arrival_time(mjpeg_url):
    with open_source(f"{mjpeg_url}/video", timeout_s=TIMEOUT_S) as source:
        frames = list(islice(source.read_frames(), 10, 25))
    assert frames[-1].time_s - frames[0].time_s == pytest.approx(
        frames[-1].arrival_s - frames[0].arrival_s, abs=0.05
    )
    assert frames[-1].time_s > 1.2


def capture_source_error(address, timeout_s=TIMEOUT_S):
    """Read `address` until it fails, assert that the error leaks no password, and return the error."""
    with pytest.raises(SourceError) as error_info, open_source(address, timeout_s=timeout_s) as source:
        for _ in source.read_frames():
            pass
    error_text = "".join(traceback.format_exception(error_info.value)) + repr(error_info.value.__context__)
    assert "hunter2" not in error_text
    return error_info.value


def add_credentials(url):
    return url.replace("//", "//admin:hunter2@")


@pytest.mark.parametrize(
    ("path", "code"), [("locked", "wrong_password"), ("nothing", "no_video"), ("page", "no_video")]
)
def test_http_failure_reports_error_code(mjpeg_url, path, code):
    assert capture_source_error(add_credentials(f"{mjpeg_url}/{path}")).code == code


def test_http_accepts_password_with_reserved_characters(mjpeg_url):
    with open_source(
        f"{mjpeg_url}/locked".replace("//", f"//admin:{CAMERA_PASSWORD}@"), timeout_s=TIMEOUT_S
    ) as source:
        assert next(source.read_frames()).size == (160, 96)


def test_stalled_stream_times_out(mjpeg_url):
    assert capture_source_error(add_credentials(f"{mjpeg_url}/stalls"), timeout_s=2).code == "unreachable"


def test_closed_port_and_unsupported_scheme_report_error_codes():
    assert (
        capture_source_error(add_credentials(f"rtsp://127.0.0.1:{find_free_port()}/x")).code == "unreachable"
    )
    assert capture_source_error(add_credentials("ftp://127.0.0.1/x")).code == "bad_address"


@pytest.mark.parametrize("rtsp", [("admin", CAMERA_PASSWORD)], indirect=True)
def test_rtsp_accepts_plain_and_percent_encoded_password(rtsp, numbered_clip):
    camera = rtsp.add_camera("hall", numbered_clip)
    for escaped in (False, True):
        with open_source(
            camera.build_authenticated_url("admin", CAMERA_PASSWORD, escaped), timeout_s=TIMEOUT_S
        ) as source:
            assert next(source.read_frames()).size == (160, 96)
            assert source.name == camera.url.replace("//", "//admin:***@")
    assert capture_source_error(add_credentials(camera.url)).code == "wrong_password"
    assert (
        capture_source_error(camera.build_authenticated_url("admin", CAMERA_PASSWORD) + "-absent").code
        == "no_video"
    )


def test_lagging_reader_skips_frames_and_reports_duration(rtsp, numbered_clip):
    with open_source(rtsp.add_camera("hall", numbered_clip).url, timeout_s=TIMEOUT_S) as source:
        frames = source.read_frames()
        list(islice(frames, 30))
        time.sleep(3)
        resumed_frame = next(frame for frame in islice(frames, 200) if frame.skipped_s)
    assert resumed_frame.is_discontinuity
    assert resumed_frame.skipped_s > 1


@pytest.mark.usefixtures("fake_webcam")
def test_missing_or_unplugged_webcam_raises_source_error():
    assert "4 (Desk)" in str(capture_source_error("7"))
    assert "unplugged" in str(capture_source_error("webcam"))
