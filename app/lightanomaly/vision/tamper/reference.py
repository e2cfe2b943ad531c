"""The reference view of one camera: its scene under each lighting, learned too slowly to follow a drift."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import numpy as np

from lightanomaly.vision.tamper.signature import MIN_SHARPNESS, THUMBNAIL_SIZE, ViewSignature
from lightanomaly.vision.zones import Zone, apply_privacy_masks

MIN_SCENE_SIMILARITY = 0.17
"""Unrelated images reach a similarity of about 0.1 by chance."""
_MIN_LEARNING_SIMILARITY = 0.4
"""A frame is learned only if it is this similar to an established view."""
_MAX_SHIFT_PX = 3
"""The largest shift of the thumbnail that is compensated, as from a swaying mast."""
_MAX_DRIFT_PX = 6
"""The largest shift from the anchor, however slowly it came about."""
_RECENT_INTERVAL_S = 10.0
_ESTABLISH_INTERVAL_S = 300.0
_ANCHOR_LIFETIME_S = 7 * 86_400.0
_MAX_VIEW_COUNT = 8
_ACCEPTED_SHARPNESS_RATIO = 0.8
"""An accepted view lowers the sharpness floor to at most this fraction of its own sharpness."""
_FORMAT_VERSION = 1


@dataclass
class ReferenceView:
    """Signatures of one scene. Only established views admit new ones, and only every 5 minutes."""

    views: list[ViewSignature] = field(default_factory=list)
    """The established views. The first is the anchor, against which drift is measured."""
    superseded_views: list[ViewSignature] = field(default_factory=list)
    """The views from before the last acceptance."""
    min_sharpness: float = MIN_SHARPNESS
    anchor_age_s: float = 0.0
    revision: int = 0
    """Incremented when the stored state changes."""
    _recent: ViewSignature | None = None
    _recent_age_s: float = 0.0
    _established_age_s: float = 0.0
    _lighting_cooldown_s: float = 0.0

    def set_anchor(self, signature: ViewSignature) -> None:
        """Make `signature` the anchor, and keep the other views."""
        self._add_view(signature)
        self.views.insert(0, self.views.pop())
        self.anchor_age_s, self._recent = 0.0, None

    def accept_view(self, signature: ViewSignature) -> None:
        """Replace the views with `signature`, even if it is under the sharpness floor.

        If it matches a superseded view, both views have been accepted and alternate, as by day and under
        infrared light. All views are then kept.
        """
        if any(
            view.compute_similarity(signature) >= _MIN_LEARNING_SIMILARITY for view in self.superseded_views
        ):
            half_count = _MAX_VIEW_COUNT // 2
            self.views, self.superseded_views = (
                self.views[:half_count] + self.superseded_views[:half_count],
                [],
            )
        else:
            self.views, self.superseded_views = [], self.views
        self.min_sharpness = min(MIN_SHARPNESS, _ACCEPTED_SHARPNESS_RATIO * signature.sharpness)
        self.set_anchor(signature)

    def find_best_match(self, signature: ViewSignature) -> tuple[float, ViewSignature, ViewSignature]:
        """Return the highest similarity, the view that has it, and `signature` aligned with that view."""
        candidates = [*self.views, self._recent] if self._recent else self.views
        similarity, view = max(
            ((view.compute_similarity(signature), view) for view in candidates), key=lambda match: match[0]
        )
        best_match = similarity, view, signature
        if similarity < _MIN_LEARNING_SIMILARITY:
            for other in dict.fromkeys((view, candidates[-1])):
                shift_px, aligned_view = other.align_view(signature)
                if (
                    shift_px <= _MAX_SHIFT_PX
                    and (similarity := other.compute_similarity(aligned_view)) > best_match[0]
                ):
                    best_match = similarity, other, aligned_view
        return best_match

    def has_drifted(self, signature: ViewSignature) -> bool:
        """Return whether `signature` shows the anchor's scene at another position."""
        anchor = self.views[0]
        if anchor.compute_similarity(signature) >= MIN_SCENE_SIMILARITY:
            return False
        shift_px, aligned_view = anchor.align_view(signature)
        return (
            shift_px > _MAX_DRIFT_PX and anchor.compute_similarity(aligned_view) >= 2 * MIN_SCENE_SIMILARITY
        )

    def learn_frame(self, signature: ViewSignature, elapsed_s: float) -> None:
        """Age the views by `elapsed_s`, and learn from a frame in which nothing is wrong."""
        self._recent_age_s += elapsed_s
        self._established_age_s += elapsed_s
        self.anchor_age_s += elapsed_s
        self._lighting_cooldown_s -= elapsed_s
        if self._recent_age_s < _RECENT_INTERVAL_S or all(
            view.compute_similarity(signature) < _MIN_LEARNING_SIMILARITY for view in self.views
        ):
            return
        self._recent, self._recent_age_s = signature, 0.0
        if self._established_age_s < _ESTABLISH_INTERVAL_S:
            return
        self._established_age_s = 0.0
        if (
            self.anchor_age_s >= _ANCHOR_LIFETIME_S
            and self.views[0].compute_similarity(signature) >= _MIN_LEARNING_SIMILARITY
        ):
            self.set_anchor(signature)
        else:
            self._add_view(signature)

    def learn_lighting(self, signature: ViewSignature) -> None:
        """Establish a frame that shows the scene under other light, unless one was just before."""
        if self._lighting_cooldown_s <= 0:
            self._lighting_cooldown_s = _ESTABLISH_INTERVAL_S
            self._add_view(signature)

    def _add_view(self, signature: ViewSignature) -> None:
        if len(self.views) >= _MAX_VIEW_COUNT:
            self.views.remove(max(self.views[1:], key=lambda view: self._measure_redundancy(view, signature)))
        self.views.append(signature)
        self.revision += 1

    def _measure_redundancy(self, view: ViewSignature, new_view: ViewSignature) -> float:
        return max(view.compute_similarity(other) for other in (*self.views, new_view) if other is not view)

    def to_arrays(self, zones: tuple[Zone, ...]) -> dict[str, Any]:
        """Return the stored form. Privacy zones are filled with one gray level."""
        is_visible = apply_privacy_masks(np.ones(THUMBNAIL_SIZE[::-1], np.uint8), zones)
        is_visible = cv2.erode(is_visible, np.ones((3, 3), np.uint8))
        views = [*self.views, *self.superseded_views]
        return {
            "version": _FORMAT_VERSION,
            "thumbnails": np.array(
                [np.where(is_visible, view.thumbnail, view.brightness) for view in views], np.float16
            ),
            "sharpness": np.array([view.sharpness for view in views]),
            "established_count": len(self.views),
            "min_sharpness": self.min_sharpness,
            "anchor_age_s": self.anchor_age_s,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Restore the result of `to_arrays`. Raises KeyError or ValueError if `arrays` is not one."""
        if arrays["version"] != _FORMAT_VERSION or arrays["thumbnails"].shape[1:] != THUMBNAIL_SIZE[::-1]:
            raise ValueError(f"not a reference view of format version {_FORMAT_VERSION}")
        views = [
            ViewSignature(thumbnail.astype(np.float32), float(sharpness))
            for thumbnail, sharpness in zip(arrays["thumbnails"], arrays["sharpness"], strict=True)
        ]
        count = int(arrays["established_count"])
        return cls(
            views[:count], views[count:], float(arrays["min_sharpness"]), float(arrays["anchor_age_s"])
        )
