"""The detector of the LightAnomalyNet paper: classifies a patch around the motion in each SG3I."""

from collections import deque

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.detector import DetectorOutput
from lightanomaly.inference.litert import LiteRtModel
from lightanomaly.vision.detections import Image, TrackScores
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.sg3i import build_latest_sg3i, crop_motion_patch, find_motion_box


class LightAnomalyNetDetector:
    """Runs `network.tflite`, and averages its scores over `window_s`.

    The network takes RGB values from 0 to 255, and returns the probability of normal, then that of each kind.
    """

    tracks_people = False

    def __init__(self, bundle: Bundle) -> None:
        self._input_parameters = bundle.manifest.input
        self._kinds = bundle.manifest.kinds
        self._model = LiteRtModel(bundle, "network.tflite")
        self._recent_scores: deque[list[float]] = deque(
            maxlen=max(1, round(self._input_parameters.window_s / self._input_parameters.interval_s))
        )
        self.history_s = 2 * self._input_parameters.interval_s
        self.patch: Image | None = None

    def process_frame(self, time_s: float, history: FrameHistory) -> DetectorOutput:
        """Return one record for the largest moving region, or none if nothing moved."""
        sg3i = build_latest_sg3i(history, self._input_parameters.interval_s)
        box = find_motion_box(sg3i)
        if box is None:
            self.patch = None
            self._recent_scores.append([0.0] * len(self._kinds))
            return DetectorOutput()
        self.patch = crop_motion_patch(sg3i, box, self._input_parameters.patch_side)
        self._recent_scores.append(self._model(self.patch)[1:].tolist())
        # The window is zero-padded, so that an outlier in the first frame cannot raise an alarm.
        window_length = self._recent_scores.maxlen or 1
        scores = {
            kind: sum(step_scores[i] for step_scores in self._recent_scores) / window_length
            for i, kind in enumerate(self._kinds)
        }
        return DetectorOutput(
            (TrackScores(time_s, 0, box, scores),), motion_fraction=(box[2] - box[0]) * (box[3] - box[1])
        )

    def flush_scores(self, time_s: float) -> DetectorOutput:
        """Return no records, because every frame is scored at once."""
        return DetectorOutput()
