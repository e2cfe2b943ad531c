"""Fixtures of the Review page tests."""

import pytest

from tests.support.media import needs_ffmpeg  # noqa: F401
from tests.support.review import normal_worker_priority, split_into_recorder_files  # noqa: F401
from tests.support.window import write_moving_block_clip


@pytest.fixture(scope="session")
def recording_directory(tmp_path_factory, needs_ffmpeg):  # noqa: F811
    """A 40 s recording in two files from 22:00, with motion at 8, 19.7 (the file boundary) and 33 s."""
    directory = tmp_path_factory.mktemp("night")
    split_into_recorder_files(
        write_moving_block_clip(directory / "a.mp4", start_times_s=(8, 19.7, 33), duration_s=40),
        directory / "export",
        [20],
    )
    (directory / "export" / "Thumbs.db").write_text("")
    (directory / "export" / "broken.mp4").write_text("no video")
    return directory / "export"
