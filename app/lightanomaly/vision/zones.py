"""Polygonal zones in a camera's image, and privacy masking."""

from collections.abc import Iterable
from operator import not_
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from lightanomaly.vision.detections import Box, Image

ZoneKind = Literal["ignore", "intrusion", "loitering", "privacy", "exempt"]
"""An exempt zone marks a bed or sofa, where lying raises no `person_down`."""
Fraction = Annotated[float, Field(ge=0, le=1)]
_MAX_FOOT_Y = 0.98
"""Lower feet count as being here, because drawn zones rarely reach the bottom edge of the frame."""


class Zone(BaseModel):
    """A polygon whose points are fractions of the frame's width and height."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: ZoneKind
    points: tuple[tuple[Fraction, Fraction], ...] = Field(min_length=3, max_length=200)
    name: str = ""
    applies_to: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The event kinds that an ignore zone suppresses. Empty means all, and is not serialized."""

    @model_validator(mode="after")
    def _validate_applies_to(self) -> Self:
        if self.applies_to and self.kind != "ignore":
            raise ValueError(f"applies_to is only for ignore zones, and this zone's kind is {self.kind}")
        return self

    def is_ignoring_kind(self, kind: str) -> bool:
        """Return whether this is an ignore zone that suppresses the event kind `kind`."""
        return self.kind == "ignore" and (not self.applies_to or kind in self.applies_to)

    def contains_center(self, box: Box) -> bool:
        """Return whether the center of `box` is in the zone."""
        return self.contains_point((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)

    def contains_feet(self, box: Box) -> bool:
        """Return whether the midpoint of the bottom edge of `box` is in the zone."""
        return self.contains_point((box[0] + box[2]) / 2, min(box[3], _MAX_FOOT_Y))

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether a point, in fractions of the frame, is inside the zone or on its edge."""
        return bool(cv2.pointPolygonTest(np.array(self.points, np.float32), (x, y), False) >= 0)


def apply_privacy_masks(image: Image, zones: Iterable[Zone]) -> Image:
    """Return a copy of `image` with the privacy zones filled black, or `image` itself if there are none."""
    privacy_zones = [zone for zone in zones if zone.kind == "privacy"]
    if privacy_zones:
        image = image.copy()
    for zone in privacy_zones:
        corners = np.rint(np.array(zone.points) * image.shape[1::-1]).astype(np.int32)
        cv2.fillPoly(image, [corners], (0, 0, 0))
    return image
