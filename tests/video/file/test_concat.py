"""Discontinuities between files that are grouped by their boundary frames."""

import numpy as np
import pytest

from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import group_into_recordings
from tools.synthetic.video import write_video


def write_block_video(path, left_px, speed_px_per_s):
    def render_frame(time_s):
        image = np.full((180, 320, 3), 100, np.uint8)
        left = round(left_px + speed_px_per_s * time_s)
        image[80:110, left : left + 14] = 140
        return image

    return write_video(path, render_frame, 1.0, fps=10)


@pytest.mark.parametrize(
    ("speed_px_per_s", "second_left_px", "expected"), [(0, 50, False), (80, 130, False), (0, 200, True)]
)
def test_boundary_is_a_discontinuity_only_if_the_subject_jumps(
    tmp_path, speed_px_per_s, second_left_px, expected
):
    paths = [
        write_block_video(tmp_path / "take1.mp4", 50, speed_px_per_s),
        write_block_video(tmp_path / "take2.mp4", second_left_px, speed_px_per_s),
    ]
    [recording] = group_into_recordings(map(probe_video, paths))
    with ConcatSource(recording) as source:
        flags = [frame.is_discontinuity for frame in source.read_frames()]
    assert flags == [True] + [False] * 9 + [expected] + [False] * 9
