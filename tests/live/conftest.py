"""Fixtures for the live engine tests."""

import pytest

from tests.support.fake_pipeline import create_marker_clip, fake_pipeline, override_post_event  # noqa: F401
from tests.support.live import start_engine  # noqa: F401
from tests.support.rtsp import rtsp  # noqa: F401


@pytest.fixture(scope="session")
def empty_room_clip(tmp_path_factory):
    """A static scene with a short keyframe interval, so that readers connect quickly."""
    return create_marker_clip(tmp_path_factory.mktemp("room") / "room.mp4", options=("-g", 5))


@pytest.fixture(scope="session")
def continuous_fall_clip(tmp_path_factory):
    """A clip whose fall marker is set in every frame."""
    return create_marker_clip(tmp_path_factory.mktemp("alarming") / "fall.mp4", [(0, 9)], options=("-g", 3))


@pytest.fixture
def short_post_event(monkeypatch):
    """Shorten the post-event recording to one second."""
    override_post_event(1.0, monkeypatch.setattr)


@pytest.fixture(scope="session")
def periodic_fall_clip(tmp_path_factory):
    """A clip that raises one event every four seconds when it is looped."""
    return create_marker_clip(tmp_path_factory.mktemp("periodic") / "a.mp4", [(0, 0.5)], options=("-g", 3))
