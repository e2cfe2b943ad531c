"""Finds persistent motion that is too small for the person detector, and so may be a distant person."""

from collections.abc import Sequence

import cv2
import numpy as np

from lightanomaly.vision.detections import Box
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.zones import Zone

_LAG_S = 0.4
"""A distant person needs this long to move by a few pixels."""
_MIN_PIXEL_DIFFERENCE = 10
"""In gray levels."""
_SIZE_RANGE_PX = 3, 24
"""The longer side of a region that counts, in the frame of the history."""
_DILATION_PX = 3
"""Joins the leading and trailing edges of one moving object."""
_MAX_REGION_COUNT = 30
"""More regions are noise, rain or a shaking camera."""
_MIN_STEP_COUNT = 2
"""A region must overlap one of the previous step in this many consecutive steps."""
_SUPPRESSION_S = 60.0


def are_overlapping(first: Box, second: Box) -> bool:
    """Return whether two boxes intersect."""
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


class SmallMotionFinder:
    """Follows the small moving regions of one source from step to step."""

    def __init__(self) -> None:
        self._step_counts: dict[Box, int] = {}
        self._suppressed_until_s: dict[Box, float] = {}

    def find_boxes(
        self, history: FrameHistory, known_boxes: Sequence[Box], zones: Sequence[Zone]
    ) -> list[Box]:
        """Return the persistent small regions, largest first. Call once per step.

        Args:
            known_boxes: Motion that overlaps one of these is already explained.
            zones: Motion in a zone that ignores every kind does not count.
        """
        time_s = history.get_frame_at_lag(0)[0]
        self._suppressed_until_s = {
            box: until_s for box, until_s in self._suppressed_until_s.items() if until_s > time_s
        }
        excluded_boxes = [*known_boxes, *self._suppressed_until_s]
        ignore_zones = [zone for zone in zones if zone.kind == "ignore" and not zone.applies_to]
        previous_counts = self._step_counts.items()
        self._step_counts = {
            box: 1
            + max((count for other, count in previous_counts if are_overlapping(box, other)), default=0)
            for box in _find_regions(history)
            if not any(are_overlapping(box, other) for other in excluded_boxes)
            and not any(zone.contains_center(box) for zone in ignore_zones)
        }
        return [box for box, count in self._step_counts.items() if count >= _MIN_STEP_COUNT]

    def suppress_box(self, box: Box, time_s: float) -> None:
        """Ignore motion that overlaps `box` for `_SUPPRESSION_S`, because it proved to be no person."""
        self._suppressed_until_s[box] = time_s + _SUPPRESSION_S


def _find_regions(history: FrameHistory) -> list[Box]:
    previous, current_frame = (history.get_frame_at_lag(lag_s)[1] for lag_s in (_LAG_S, 0))
    mask = cv2.threshold(cv2.absdiff(previous, current_frame), _MIN_PIXEL_DIFFERENCE, 1, cv2.THRESH_BINARY)[1]
    if not cv2.countNonZero(mask):
        return []
    dilated_mask = cv2.dilate(mask, np.ones((2 * _DILATION_PX + 1,) * 2, np.uint8))
    contours = cv2.findContours(dilated_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    rectangles = [
        rectangle
        for rectangle in map(cv2.boundingRect, contours)
        if _SIZE_RANGE_PX[0] <= max(rectangle[2:]) - 2 * _DILATION_PX <= _SIZE_RANGE_PX[1]
    ]
    if len(rectangles) > _MAX_REGION_COUNT:
        return []
    rectangles.sort(key=lambda rectangle: -rectangle[2] * rectangle[3])
    height, width = current_frame.shape
    return [(x / width, y / height, (x + w) / width, (y + h) / height) for x, y, w, h in rectangles]
