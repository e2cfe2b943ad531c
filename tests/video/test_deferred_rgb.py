"""Deferred color conversion."""

import av
import cv2
import numpy as np
import pytest

from lightanomaly.video.deferred_rgb import defer_rgb
from lightanomaly.video.frame import DisplayGeometry, VideoFrame


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p", "yuv444p", "nv12", "rgb24"])
@pytest.mark.parametrize("geometry", [DisplayGeometry(), DisplayGeometry(4 / 3, True, True)])
@pytest.mark.parametrize("size", [(320, 240), (1442, 1082)])
def test_deferred_conversion_matches_direct_conversion(pixel_format, geometry, size):
    rgb = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8), size)
    av_frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixel_format)
    frame = VideoFrame(av_frame, 0.0, geometry=geometry)
    actual, expected = defer_rgb(frame, 640)(), frame.to_rgb(640)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() < 2
