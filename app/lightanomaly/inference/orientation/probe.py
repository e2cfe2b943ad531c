"""Runs the person network on the largest moving region, in all four rotations."""

import numpy as np

from lightanomaly.inference.lighttrack.heatmap import DETECTOR_LAGS, CenterHeatmap, normalize_crops
from lightanomaly.inference.lighttrack.roi_planner import SquareRoi, plan_rois
from lightanomaly.inference.litert import LiteRtModel
from lightanomaly.inference.tracking_bundle import load_tracking_bundle
from lightanomaly.vision.motion import MotionMask, downscale_frame
from lightanomaly.vision.orientation_evidence import RotationProbe
from lightanomaly.vision.rotation import ROTATIONS, rotate_box
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.sg3i import crop_square

_MIN_STANDING_ASPECT = 1.3
"""Height over width of a standing person's box."""
_MIN_STANDING_SCORE = 0.4
"""The center score, times the probabilities of not falling and of not being on the floor."""


def probe_rotations(history: FrameHistory) -> list[RotationProbe] | None:
    """Return a probe of the newest frames for each of `ROTATIONS`, or None if nothing moves."""
    bundle = load_tracking_bundle()
    parameters = bundle.manifest.input
    frames = history.get_input_frames(DETECTOR_LAGS, parameters.interval_s)
    shape = frames[-1].shape
    boxes = MotionMask(downscale_frame(frames[-3]), downscale_frame(frames[-1]), shape[1]).find_regions()
    if not len(boxes):
        return None
    roi = plan_rois(boxes[:0], [], boxes[:1], shape)[0]
    crops = normalize_crops([crop_square(frame, roi, parameters.patch_side) for frame in frames])
    model = LiteRtModel(bundle, "people.tflite")
    outputs = (model(np.ascontiguousarray(np.rot90(crops, -degrees // 90))) for degrees in ROTATIONS)
    return [
        _summarize_heatmap(CenterHeatmap(output, (0, 0, 1)), degrees, roi)
        for output, degrees in zip(outputs, ROTATIONS, strict=True)
    ]


def _summarize_heatmap(heatmap: CenterHeatmap, degrees: int, roi: SquareRoi) -> RotationProbe:
    """Reduce `heatmap`, whose boxes are fractions of `roi` after a rotation by `degrees`."""
    detections = heatmap.decode_detections()
    best_score, standing_box = _MIN_STANDING_SCORE, None
    for score, box in zip(detections.scores.tolist(), detections.boxes.tolist(), strict=True):
        fall_score, on_floor, _ = heatmap.get_action_scores(box)
        standing_score = score * (1 - fall_score) * (1 - on_floor)
        if standing_score > best_score and box[3] - box[1] > _MIN_STANDING_ASPECT * (box[2] - box[0]):
            left, top, right, bottom = (edge * roi[2] for edge in rotate_box(box, -degrees))
            standing_box = roi[0] + left, roi[1] + top, roi[0] + right, roi[1] + bottom
            best_score = standing_score
    return RotationProbe(float(detections.scores.max(initial=0)), standing_box)
