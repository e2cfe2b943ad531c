"""Classifies a live camera's frames against its reference view, and debounces the result."""

from typing import Literal

import numpy as np

from lightanomaly.vision.detections import Image
from lightanomaly.vision.tamper.freeze import FreezeDetector
from lightanomaly.vision.tamper.reference import MIN_SCENE_SIMILARITY, ReferenceView
from lightanomaly.vision.tamper.signature import MIN_BRIGHTNESS, MIN_EDGE_STRENGTH, ViewSignature

TamperState = Literal["clear", "dark", "black", "covered", "partly covered", "blurred", "moved", "frozen"]
"""`dark` still shows the scene. `black` does not: the lens is covered, or there is no light."""

SAMPLE_INTERVAL_S = 1.0
"""The expected time between calls to `TamperDetector.check_frame`."""
CONFIRM_AFTER_S = 4.0
"""How long a tamper state must persist before it is reported."""
RECOVER_AFTER_S = 2.0
"""How long the view must be clear before a tamper state ends."""
OCCLUDED_AFTER_S = 60.0
"""How long something textured, such as a crowd or a leaf, may hide the scene before it counts as a cover."""

_PARTIAL_COVER_CONFIRM_S = 7.0
"""Longer than `CONFIRM_AFTER_S`, because a person may pause close to the lens."""
_MIN_HIDDEN_FRACTION = 0.5
"""The fraction of the blocks from which a view is partly covered. Blocks that a cover cuts are hidden."""
_MAX_COVER_STRENGTH_RATIO = 0.3
"""A hidden region that keeps less of the reference's texture is a plain cover."""
_MIN_SHARPNESS_RATIO = 0.55
"""A view that keeps less of the anchor's sharpness is blurred, even above the absolute floor."""
_MAX_REFERENCE_SHARPNESS = 4.2
"""A higher sharpness comes from thin lines in the scene, which may be hidden without any blur."""
_MIN_STABLE_SIMILARITY = 0.35
"""The similarity of consecutive frames from which the view is stable enough to classify."""
_BRIGHTNESS_AVERAGE_FRAMES = 30
_JITTER_S = 0.1
"""Tolerance on durations, because frames do not arrive at exact intervals."""


class TamperDetector:
    """Compares the frames of one camera with its reference view. Any thread may call `accept_view`."""

    def __init__(self, reference: ReferenceView | None = None) -> None:
        self.state: TamperState = "clear"
        self.reference = reference or ReferenceView()
        self.freeze_detector = FreezeDetector()
        self.is_undecided = bool(self.reference.views)
        """True from the start until a stored reference is matched, or a tamper state could be confirmed."""
        self._previous: ViewSignature | None = None
        self._usual_brightness = self.reference.views[-1].brightness if self.reference.views else 0.0
        self._previous_time_s: float | None = None
        self._is_acceptance_pending = False
        self._is_scene_visible = False
        self._candidate: TamperState = "clear"
        self._candidate_s = self._suspect_s = self._occluded_s = self._total_s = 0.0

    def accept_view(self) -> None:
        """Make the next frame the reference, unless it is blank."""
        self._is_acceptance_pending = True

    def check_frame(self, time_s: float, gray: Image, has_new_keyframe: bool = True) -> TamperState:
        """Return the debounced state. Call it with a full-size gray frame about every `SAMPLE_INTERVAL_S`.

        Args:
            has_new_keyframe: Whether a keyframe was decoded since the previous call.
        """
        previous_time_s = time_s if self._previous_time_s is None else self._previous_time_s
        elapsed_s = min(max(time_s - previous_time_s, 0.0), 2 * SAMPLE_INTERVAL_S)
        self._previous_time_s = time_s
        signature = ViewSignature.from_frame(gray)
        if self._is_acceptance_pending:
            self._is_acceptance_pending = False
            if not signature.find_defect(min_sharpness=0.0):
                self.reference.accept_view(signature)
                self.state, self._usual_brightness, self._occluded_s = "clear", signature.brightness, 0.0
        candidate = self._classify_frame(signature, elapsed_s)
        self._previous = signature
        self.freeze_detector.add_frame(gray, elapsed_s, has_new_keyframe)
        if candidate in ("dark", "black", "covered"):
            # An encoder repeats a blank frame, which must not count as frozen.
            self.freeze_detector.reset_duration()
        self._debounce_state(candidate, elapsed_s)
        return self.state

    def _debounce_state(self, candidate: TamperState, elapsed_s: float) -> None:
        """Update `state`. Time under any tamper state counts, so that two which alternate are confirmed."""
        is_clear = candidate == "clear"
        self._suspect_s = 0.0 if is_clear else self._suspect_s + elapsed_s
        self._candidate_s = self._candidate_s + elapsed_s if candidate == self._candidate else 0.0
        self._candidate = candidate
        self._total_s += elapsed_s
        confirm_after_s = _PARTIAL_COVER_CONFIRM_S if candidate == "partly covered" else CONFIRM_AFTER_S
        if not is_clear:
            is_first_report = self.state == "clear" and self._suspect_s > _PARTIAL_COVER_CONFIRM_S + _JITTER_S
            if is_first_report or self._candidate_s >= confirm_after_s - _JITTER_S:
                self.state = candidate
        elif self.freeze_detector.is_frozen:
            self.state = "frozen"
        elif self._candidate_s >= RECOVER_AFTER_S - _JITTER_S or self.state == "frozen":
            self.state = "clear"
        if (
            self.state != "clear"
            or (is_clear and self._is_scene_visible)
            or self._total_s > _PARTIAL_COVER_CONFIRM_S + 1
        ):
            self.is_undecided = False

    def _classify_frame(self, signature: ViewSignature, elapsed_s: float) -> TamperState:
        """Return the state that this frame alone suggests, and update the reference."""
        reference = self.reference
        if not reference.views:
            state = classify_unreferenced_view(signature)
            if state == "clear" and self._is_stable(signature):
                self._set_anchor(signature)
            return state
        similarity, view, aligned_view = reference.find_best_match(signature)
        self._is_scene_visible = similarity >= MIN_SCENE_SIMILARITY
        hidden_blocks = view.find_hidden_blocks(aligned_view)
        is_mostly_hidden = hidden_blocks.mean() >= _MIN_HIDDEN_FRACTION
        is_occluded = is_mostly_hidden or not self._is_scene_visible
        self._occluded_s = self._occluded_s + elapsed_s if is_occluded else 0.0
        has_darkened = signature.is_dim and signature.brightness < self._usual_brightness / 2
        anchor = reference.views[0]
        if defect := signature.find_defect(reference.min_sharpness):
            return defect
        if not (signature.is_dim or anchor.is_dim) and signature.sharpness < _MIN_SHARPNESS_RATIO * min(
            anchor.sharpness, view.sharpness, _MAX_REFERENCE_SHARPNESS
        ):
            return "blurred"
        if has_darkened:
            return "dark" if self._is_scene_visible else "black"
        if is_mostly_hidden and _is_plain_cover(view, aligned_view, hidden_blocks):
            if np.median(aligned_view.block_brightness[hidden_blocks]) < MIN_BRIGHTNESS:
                return "black"
            return "covered" if hidden_blocks.all() else "partly covered"
        if signature.measure_flat_band(MIN_BRIGHTNESS) >= max(
            _MIN_HIDDEN_FRACTION, anchor.measure_flat_band() + _MIN_HIDDEN_FRACTION / 2
        ):
            return "partly covered"
        if (
            is_occluded
            and any(other.has_same_layout(signature) for other in reference.views)
            and not reference.has_drifted(signature)
        ):
            self._is_scene_visible, self._occluded_s = True, 0.0
            if self._is_stable(signature):
                reference.learn_lighting(signature)
        elif not self._is_scene_visible:
            return self._classify_unknown_view(signature)
        elif reference.has_drifted(signature):
            return "moved"
        elif is_mostly_hidden:
            is_confirmed = self._occluded_s >= OCCLUDED_AFTER_S or self.state == "partly covered"
            return "partly covered" if is_confirmed else "clear"
        self._usual_brightness += (signature.brightness - self._usual_brightness) / _BRIGHTNESS_AVERAGE_FRAMES
        reference.learn_frame(signature, elapsed_s)
        return "clear"

    def _classify_unknown_view(self, signature: ViewSignature) -> TamperState:
        """Classify a frame that matches no view of the reference."""
        if signature.edge_strength < (MIN_EDGE_STRENGTH / 2 if signature.is_dim else MIN_EDGE_STRENGTH):
            return "black" if signature.is_dim else "covered"
        if not self._is_stable(signature):
            # A crowd, a person close to the lens, or a camera that is still turning.
            if self.state == "moved":
                return "moved"
            return "covered" if self._occluded_s >= OCCLUDED_AFTER_S else "clear"
        # A reference that was taken in the dark is not comparable with the lit scene.
        max_brightness = max(view.brightness for view in self.reference.views)
        if max_brightness < 2 * MIN_BRIGHTNESS and signature.brightness > 2 * max_brightness:
            self._set_anchor(signature)
            return "clear"
        return "moved"

    def _is_stable(self, signature: ViewSignature) -> bool:
        return bool(self._previous and self._previous.compute_similarity(signature) >= _MIN_STABLE_SIMILARITY)

    def _set_anchor(self, signature: ViewSignature) -> None:
        self.reference.set_anchor(signature)
        self._usual_brightness, self._occluded_s = signature.brightness, 0.0


def classify_unreferenced_view(signature: ViewSignature) -> TamperState:
    """Return the state that one frame suggests when there is no reference view, as in a recording."""
    if signature.is_dim:
        return "black" if signature.edge_strength < MIN_EDGE_STRENGTH / 2 else "clear"
    if (
        signature.edge_strength >= MIN_EDGE_STRENGTH / 2
        and signature.measure_flat_band() >= _MIN_HIDDEN_FRACTION
    ):
        return "partly covered"
    return signature.find_defect() or "clear"


def _is_plain_cover(view: ViewSignature, current: ViewSignature, hidden_blocks: np.ndarray) -> bool:
    """Return whether the hidden blocks have lost most of the texture that they have in `view`."""
    old_strength, new_strength = (
        np.median(signature.block_strength[hidden_blocks]) for signature in (view, current)
    )
    return bool(new_strength < _MAX_COVER_STRENGTH_RATIO * old_strength)
