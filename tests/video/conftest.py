"""Fixtures of the video source tests."""

import pytest

from tests.support.fake_cameras import fake_webcam, mjpeg_url  # noqa: F401
from tests.support.media import H264_OPTIONS, needs_ffmpeg, write_numbered_video  # noqa: F401
from tests.support.rtsp import rtsp  # noqa: F401


@pytest.fixture(scope="session")
def numbered_clip(tmp_path_factory, needs_ffmpeg):  # noqa: F811
    """Thirty seconds of numbered frames in H.264, without B-frames, with one keyframe per second."""
    path = tmp_path_factory.mktemp("numbered") / "clip.mp4"
    return write_numbered_video(path, *H264_OPTIONS, "-bf", 0, seconds=30)
