"""The frames and regions that the backbones see."""

import numpy as np

from lightanomaly.inference.verifier.candidates import Candidate
from lightanomaly.inference.verifier.crops import FrameBuffer, crop_box

BOX = (0.4, 0.4, 0.6, 0.6)


def extract_frame_indices(kind, peak_s, frame_indices):
    buffer = FrameBuffer()
    for index in frame_indices:
        buffer.add_frame(index / 10, np.full((90, 160, 3), index, np.uint8).view)
    crops = buffer.extract_crops(Candidate(kind, peak_s, 0, BOX, 0.5))
    assert crops.shape[1:] == (224, 224, 3)
    return crops[:, 112, 112, 0].tolist()


def test_frames_are_sampled_around_the_peak():
    assert extract_frame_indices("violence", 9.0, range(101)) == [76, 79, 82, 85, 88, 91, 94, 97]
    assert extract_frame_indices("fall", 9.0, range(101)) == [98]


def test_short_buffer_is_padded_with_its_first_and_last_frames():
    assert extract_frame_indices("violence", 0.6, range(9)) == [0, 0, 0, 1, 4, 7, 8, 8]


def test_slow_camera_repeats_the_nearest_frames():
    assert extract_frame_indices("violence", 9.0, range(0, 101, 5)) == [75, 80, 80, 85, 90, 90, 95, 95]


def test_crop_is_centered_on_the_box_and_scaled():
    rgb = np.zeros((200, 400, 3), np.uint8)
    rgb[80:120, 290:310] = 255
    rows, columns = np.nonzero(crop_box(rgb, (0.725, 0.4, 0.775, 0.6), 2, 80)[..., 0])
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (20, 59, 30, 49)
