"""Decoded video frame, with lazy rotation, aspect correction, scaling and color conversion."""

import threading
from dataclasses import dataclass, replace
from typing import Self

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from lightanomaly.video.source import MAX_FRAME_SIZE_PX, SourceError
from lightanomaly.vision.detections import Image

_PLANAR_LUMA_FORMATS = frozenset(
    {"gray", "nv12", "nv21", *(f"yuv{j}{n}p" for j in ("", "j") for n in (411, 420, 422, 440, 444))}
)
"""Pixel formats whose first plane is 8-bit luma, which is read without conversion."""
_thread_local = threading.local()


def check_frame_size(width: int, height: int) -> None:
    """Raise SourceError if `width` or `height` exceeds `MAX_FRAME_SIZE_PX`."""
    if max(width, height) > MAX_FRAME_SIZE_PX:
        raise SourceError(
            f"the picture is {width}×{height}, over the limit of {MAX_FRAME_SIZE_PX} px a side", "too_large"
        )


@dataclass(frozen=True, slots=True)
class DisplayGeometry:
    """Pixel aspect ratio and orientation with which stored frames are displayed."""

    pixel_aspect: float = 1.0
    is_transposed: bool = False
    is_flipped_horizontally: bool = False
    is_flipped_vertically: bool = False

    @classmethod
    def from_stream(cls, stream: av.VideoStream, frame: av.VideoFrame) -> Self:
        """Read the sample aspect ratio of `stream` and the display matrix of `frame`."""
        aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
        aspect = aspect if 1 / 8 <= aspect <= 8 else 1.0
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls(aspect)
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(aspect, True, c < 0, b < 0) if abs(b) > abs(a) else cls(aspect, False, a < 0, d < 0)

    def add_rotation(self, degrees: int) -> Self:
        """Return the geometry that displays frames rotated clockwise by a further multiple of 90 degrees."""
        geometry = self
        for _ in range(degrees // 90 % 4):
            geometry = replace(
                geometry,
                is_transposed=not geometry.is_transposed,
                is_flipped_horizontally=not geometry.is_flipped_vertically,
                is_flipped_vertically=geometry.is_flipped_horizontally,
            )
        return geometry

    def orient_image(self, image: Image) -> Image:
        """Return `image` transposed and flipped into display orientation."""
        if self.is_transposed:
            image = cv2.transpose(image)
        if self.is_flipped_horizontally or self.is_flipped_vertically:
            image = cv2.flip(
                image,
                -1
                if self.is_flipped_horizontally and self.is_flipped_vertically
                else int(self.is_flipped_horizontally),
            )
        return image


@dataclass(slots=True)
class VideoFrame:
    """The `Frame` that every source yields. It stays valid after `close`, and any thread may convert it."""

    av_frame: av.VideoFrame
    time_s: float
    is_discontinuity: bool = False
    geometry: DisplayGeometry = DisplayGeometry()
    is_corrupt: bool = False
    """Decoded from incomplete data. Such a frame is also a discontinuity, so it cannot raise an alarm."""
    arrival_s: float = 0.0
    """Live sources only: `time.monotonic()` when the frame was read."""
    lag_s: float = 0.0
    """Live sources only: time spent in network and socket buffers before `arrival_s`."""
    skipped_s: float = 0.0
    """Live sources only: duration of the preceding video that was not decoded, in order to catch up."""
    is_stale: bool = False
    """Live sources only: a newer frame has already arrived, so this one need not be displayed."""

    @property
    def size(self) -> tuple[int, int]:
        """Displayed width and height in pixels."""
        width, height = self.get_unrotated_size(None)
        return (height, width) if self.geometry.is_transposed else (width, height)

    def detach_from_decoder(self) -> None:
        """Copy the pixels out of the decoder's buffer pool, which never shrinks. Call before queuing."""
        self.av_frame.make_writable()  # Copies, because the decoder also references its newest frame.

    def to_gray(self, max_size_px: int) -> Image:
        """Return full-range (0 to 255) luma, downscaled so that no side exceeds `max_size_px`."""
        frame = self.av_frame
        pixel_format = frame.format.name
        if pixel_format not in _PLANAR_LUMA_FORMATS:
            frame = _get_reformatter("grey").reformat(
                frame, format="gray", dst_color_range=ColorRange.JPEG, threads=1
            )
            pixel_format = "gray"
        plane = frame.planes[0]
        luma = np.ndarray(
            (frame.height, frame.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1)
        )
        gray = downscale_image(
            luma[::2] if self.av_frame.interlaced_frame else luma, self.get_unrotated_size(max_size_px)
        )
        if pixel_format == "gray" or "j" in pixel_format or frame.color_range == ColorRange.JPEG:
            return self.geometry.orient_image(gray.copy())
        return self.geometry.orient_image(cv2.addWeighted(gray, 255 / 219, gray, 0, -16 * 255 / 219))

    def to_rgb(self, max_size_px: int) -> Image:
        """Return an RGB image, downscaled so that no side exceeds `max_size_px`."""
        width, height = self.get_unrotated_size(max_size_px)
        is_interlaced = self.av_frame.interlaced_frame
        rgb = _get_reformatter("colour").reformat(
            self.av_frame, width, self.av_frame.height if is_interlaced else height, "rgb24", threads=1
        )
        image: Image = np.asarray(rgb.to_ndarray(), np.uint8)
        if is_interlaced:
            image = downscale_image(image[::2], (width, height))
        return self.geometry.orient_image(np.ascontiguousarray(image))

    def get_unrotated_size(self, max_size_px: int | None) -> tuple[int, int]:
        """Return the width and height in square pixels, before rotation and at most `max_size_px`."""
        width, height = self.av_frame.width * self.geometry.pixel_aspect, self.av_frame.height
        scale = min(1.0, max_size_px / max(width, height)) if max_size_px else 1.0
        return max(1, round(width * scale)), max(1, round(height * scale))


def _get_reformatter(cache_key: str) -> VideoReformatter:
    """Return this thread's reformatter for `cache_key`: creating a scaler costs more than running it."""
    if cache_key not in vars(_thread_local):
        setattr(_thread_local, cache_key, VideoReformatter())
    reformatter: VideoReformatter = getattr(_thread_local, cache_key)
    return reformatter


def downscale_image(image: Image, size: tuple[int, int]) -> Image:
    """Return `image` resized to the width and height `size`, or `image` itself if it has that size."""
    # Repeated halving suppresses noise and aliasing, several times faster than INTER_AREA.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[1::-1] == size else cv2.resize(image, size)
