"""Static scene detection from keyframes and packet sizes, without decoding the other frames.

A group of pictures (GOP) is static if both of its keyframes match those of a GOP that was analyzed and had no
activity, and no half second of it is much larger in bytes than in the preceding static GOPs.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat, zip_longest
from statistics import median_low

import cv2
import numpy as np
from numpy.typing import NDArray

from lightanomaly.video.file.demuxer import TimedPacket
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image
from lightanomaly.vision.frame_rate import DROPOUT_S

_KEYFRAME_SIZE_PX = 640
"""Maximum side of a keyframe for comparison."""
_CELL_SIZE_PX = 4
"""Side of the cells over which a keyframe is averaged."""
_CHANGE_THRESHOLD_RANGE = (10, 18)
"""Gray levels by which a cell's mean may differ between keyframes: for clean and for very noisy video."""
_CAPTION_BAND_FRACTION = 0.12
"""Fraction of the height, at the top and bottom, in which recorders overlay a timestamp."""
_MAX_CAPTION_AREA_FRACTION = 0.015
"""Maximum fraction of the frame that may be masked as a timestamp overlay."""
_BIN_DURATION_S = 0.5
"""Duration over which packet sizes are summed."""
_MAX_SIZE_RATIO = 1.25
"""Maximum size of a static bin relative to its median, at low bit rates."""
_MAX_NOISY_SIZE_RATIO = 1.75
"""The same limit where noise or a constant bit rate dominates the sizes."""
_SIZE_MARGIN_BYTES = 24
"""Added to the limit of each bin, because nearly empty packets vary by a large ratio."""
_MAX_INFORMATIVE_BIT_RATE = 0.02
"""Bits per second per pixel below which motion is detectable in packet sizes."""
_MAX_NOISY_GOP_S = 2.6
"""Maximum keyframe interval if packet sizes are not informative."""
_MAX_GOP_S = 30.0
"""Maximum keyframe interval at any bit rate."""

Mask = NDArray[np.bool_]


@dataclass(slots=True)
class _GroupOfPictures:
    """The interval between two keyframes, with the cell means of both."""

    start_s: float
    end_s: float
    start_cells: Image
    end_cells: Image
    bin_sizes: list[int]
    """Bytes of the packets after the first keyframe, per `_BIN_DURATION_S`."""


def _compute_change_mask(first_image: Image, second_image: Image) -> Mask:
    """Return the cells that differ by more than the noise-adaptive threshold."""
    difference = cv2.absdiff(first_image, second_image)
    # For pure noise, seven times the mean difference is over five standard deviations.
    change_mask: Mask = difference > np.clip(7 * difference.mean(), *_CHANGE_THRESHOLD_RANGE)
    return change_mask


def _compute_median_sizes(recent_sizes: Iterable[list[int]]) -> list[int]:
    """Return the median size of each bin. A mean would be raised by the larger packets that follow motion."""
    return [median_low(n for n in sizes if n is not None) for sizes in zip_longest(*recent_sizes)]


class StaticSceneDetector:
    """Reads ahead of a `FileSource`, through a second handle on its file, to find static intervals."""

    def __init__(self, source: FileSource, can_brief_visit_alarm: bool) -> None:
        """Open the file of `source` again.

        Args:
            source: The source that is being analyzed.
            can_brief_visit_alarm: Whether a person who is visible only between two keyframes could raise an
                alarm.
        """
        self._source = FileSource(source.path, keyframe_index=source.demuxer.keyframe_index)
        self._max_noisy_gop_s = 0.0 if can_brief_visit_alarm else _MAX_NOISY_GOP_S
        self._pixel_count = source.size[0] * source.size[1]
        self._caption_mask: Mask | None = None
        context = self._source.demuxer.stream.codec_context
        self._has_length_prefixes = (
            context.name in ("h264", "hevc") and (context.extradata or b"")[:1] == b"\1"
        )

    def close(self) -> None:
        """Close the second file handle."""
        self._source.close()

    def find_static_keyframes(self, empty_from_s: float, now_s: float) -> Iterator[float]:
        """Yield the time of each keyframe after `now_s` up to which the scene is unchanged.

        Args:
            empty_from_s: Start of the analyzed interval without activity, which is the reference.
            now_s: End of that interval.
        """
        recent_sizes: deque[list[int]] = deque(maxlen=3)
        reference_cells = None
        for gop in self._read_gops(empty_from_s):
            if gop.end_s <= now_s + 1e-3:
                self._update_caption_mask(gop)
                reference_cells = gop.end_cells if self._are_similar(gop.start_cells, gop.end_cells) else None
            elif reference_cells is not None and self._is_static(
                gop, reference_cells, _compute_median_sizes(recent_sizes)
            ):
                yield gop.end_s
            else:
                return
            if reference_cells is None:
                recent_sizes.clear()
            else:
                recent_sizes.append(gop.bin_sizes)

    def _is_static(self, gop: _GroupOfPictures, reference_cells: Image, median_sizes: list[int]) -> bool:
        duration_s = gop.end_s - gop.start_s
        are_sizes_informative = (
            8 * sum(gop.bin_sizes) < _MAX_INFORMATIVE_BIT_RATE * self._pixel_count * duration_s
        )
        # Rate control varies the sizes by itself, so uninformative sizes get a higher limit.
        min_limit, max_ratio = (
            (0.0, _MAX_SIZE_RATIO)
            if are_sizes_informative
            else (sum(median_sizes) / max(1, len(median_sizes)), _MAX_NOISY_SIZE_RATIO)
        )
        limits = chain(median_sizes, repeat(max(median_sizes[1:] or median_sizes, default=0)))
        if any(
            size > max(limit, min_limit) * max_ratio + _SIZE_MARGIN_BYTES
            for size, limit in zip(gop.bin_sizes, limits, strict=False)
        ):
            return False
        return (
            (are_sizes_informative or duration_s <= self._max_noisy_gop_s)
            and self._are_similar(gop.start_cells, gop.end_cells)
            and self._are_similar(reference_cells, gop.end_cells)
        )

    def _are_similar(self, first_image: Image, second_image: Image) -> bool:
        if first_image.shape != second_image.shape:
            return False
        change_mask = _compute_change_mask(first_image, second_image)
        if self._caption_mask is not None and self._caption_mask.shape == change_mask.shape:
            change_mask &= ~self._caption_mask
        return not change_mask.any()

    def _update_caption_mask(self, gop: _GroupOfPictures) -> None:
        """Mask the timestamp overlay: cells that change at the top or bottom of an empty scene."""
        if gop.start_cells.shape != gop.end_cells.shape:
            return
        change_mask = _compute_change_mask(gop.start_cells, gop.end_cells)
        band = math.ceil(len(change_mask) * _CAPTION_BAND_FRACTION)
        if not change_mask.any() or change_mask[band:-band].any():
            return
        # Dilate to cover the adjacent digits, which change less often.
        caption = cv2.dilate(change_mask.astype(np.uint8), np.ones((3, 9), np.uint8)) > 0
        if self._caption_mask is not None and self._caption_mask.shape == caption.shape:
            caption |= self._caption_mask
        if caption.mean() <= _MAX_CAPTION_AREA_FRACTION:
            self._caption_mask = caption

    def _read_gops(self, start_s: float) -> Iterator[_GroupOfPictures]:
        """Yield GOPs from `start_s`. Stop at any corruption or discontinuity, which must be decoded."""
        gop_start: tuple[float, Image] | None = None
        bin_sizes: list[int] = []
        latest_s = 0.0
        for timed_packet in self._source.read_timed_packets(start_s):
            time_s = self._source.pts_to_seconds(timed_packet.pts)
            if (
                timed_packet.discontinuity
                or timed_packet.packet.is_corrupt
                or not self._is_well_formed(timed_packet)
                or (gop_start and time_s - latest_s > DROPOUT_S)
            ):
                return
            if timed_packet.packet.is_keyframe and time_s >= start_s - 1e-3:
                if (cells := self._decode_cell_means(timed_packet)) is None:
                    return
                if gop_start:
                    yield _GroupOfPictures(gop_start[0], time_s, gop_start[1], cells, bin_sizes)
                gop_start, bin_sizes, latest_s = (time_s, cells), [], time_s
            elif gop_start:
                latest_s = max(latest_s, time_s)
                if latest_s - gop_start[0] > _MAX_GOP_S:
                    return
                bin_index = int((latest_s - gop_start[0]) / _BIN_DURATION_S)
                bin_sizes += [0] * (bin_index + 1 - len(bin_sizes))
                bin_sizes[bin_index] += timed_packet.packet.size

    def _is_well_formed(self, timed_packet: TimedPacket) -> bool:
        """Return whether the NAL length prefixes (MP4 and MKV) add up to the packet size."""
        if not self._has_length_prefixes:
            return True
        data, offset = memoryview(timed_packet.packet), 0
        while offset < len(data) and (length := int.from_bytes(data[offset : offset + 4])):
            offset += 4 + length
        return offset == len(data)

    def _decode_cell_means(self, timed_packet: TimedPacket) -> Image | None:
        """Decode one keyframe and return its mean gray level per cell, or None if it is corrupt."""
        decoder = self._source.decoder
        decoder.reset_after_seek()
        initial_error_count = decoder.error_count
        frames = [*decoder.decode_packet(timed_packet.packet), *decoder.decode_packet(None)]
        if not frames or decoder.error_count > initial_error_count:
            return None
        gray = frames[0].to_gray(_KEYFRAME_SIZE_PX)
        size = (max(1, gray.shape[1] // _CELL_SIZE_PX), max(1, gray.shape[0] // _CELL_SIZE_PX))
        cells: Image = cv2.resize(gray, size, interpolation=cv2.INTER_AREA)
        return cells
