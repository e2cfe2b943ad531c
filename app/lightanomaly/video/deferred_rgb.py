"""Keeps a frame for a color conversion that may never be needed, at little cost in CPU time and memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import av
import cv2
import numpy as np

from lightanomaly.video.frame import DisplayGeometry, VideoFrame, downscale_image
from lightanomaly.video.source import Frame
from lightanomaly.vision.detections import Image

_PLANAR_YUV_FORMATS = frozenset(f"yuv{j}{n}p" for j in ("", "j") for n in (420, 422, 444))


def defer_rgb(frame: Frame, max_size_px: int) -> Callable[[], Image]:
    """Return a function that gives `frame.to_rgb(max_size_px)`, up to differences in resampling.

    It retains no more pixels than its result has: a larger frame's planes are downscaled now.
    """
    if max(frame.size) <= max_size_px or not isinstance(frame, VideoFrame):
        return partial(frame.to_rgb, max_size_px)
    av_frame = frame.av_frame
    if av_frame.format.name not in _PLANAR_YUV_FORMATS or av_frame.interlaced_frame:
        return frame.to_rgb(max_size_px).view
    width, height = frame.get_unrotated_size(max_size_px)
    chroma_size = (width + 1) // 2, (height + 1) // 2
    planes = [
        np.array(
            downscale_image(
                np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), 0, (plane.line_size, 1)),
                size,
            )
        )
        for plane, size in zip(av_frame.planes, [(width, height), chroma_size, chroma_size], strict=True)
    ]
    pixel_format = "yuvj444p" if "j" in av_frame.format.name else "yuv444p"
    geometry = replace(frame.geometry, pixel_aspect=1.0)
    return partial(_convert_planes, planes, pixel_format, av_frame.colorspace, av_frame.color_range, geometry)


def _convert_planes(
    planes: list[Image], pixel_format: str, colorspace: int, color_range: int, geometry: DisplayGeometry
) -> Image:
    size = planes[0].shape[::-1]
    yuv = np.stack([planes[0], *(cv2.resize(plane, size) for plane in planes[1:])])
    av_frame = av.VideoFrame.from_ndarray(yuv, pixel_format)
    av_frame.colorspace, av_frame.color_range = colorspace, color_range
    return VideoFrame(av_frame, 0.0, geometry=geometry).to_rgb(max(size))
