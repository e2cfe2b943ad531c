"""Encodes RGB images as JPEG and as H.264 in MP4."""

from collections.abc import Iterable
from fractions import Fraction
from typing import BinaryIO

import av
import cv2

from lightanomaly.vision.detections import Image

_TIME_BASE = Fraction(1, 1000)


def encode_jpeg(rgb: Image, quality: int = 80) -> bytes:
    """Return an RGB image as JPEG data. `quality` ranges from 0 to 100."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return bytes(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1])


def encode_h264(timed_images: Iterable[tuple[float, Image]], output_file: BinaryIO) -> int:
    """Write an H.264 MP4 at the size of the first image and return the frame count.

    Args:
        timed_images: Pairs of a timestamp in seconds and an RGB image.
        output_file: Seekable binary file that receives the MP4.
    """
    frame_count, last_pts = 0, -1
    with av.open(output_file, "w", "mp4") as output:
        stream = output.add_stream("libx264", 25, {"preset": "superfast", "tune": "zerolatency", "crf": "24"})
        stream.time_base = stream.codec_context.time_base = _TIME_BASE
        stream.codec_context.thread_count, stream.codec_context.gop_size = 1, 50
        for time_s, rgb in timed_images:
            if not frame_count:
                start_s = time_s
                stream.height, stream.width = (max(2, size_px // 2 * 2) for size_px in rgb.shape[:2])
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts = last_pts = max(last_pts + 1, round((time_s - start_s) * 1000))
            frame.time_base = _TIME_BASE
            output.mux(stream.encode(frame))
            frame_count += 1
        if frame_count:
            output.mux(stream.encode())
    return frame_count
