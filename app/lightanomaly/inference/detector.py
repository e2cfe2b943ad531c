"""The interface between the pipeline and a model architecture."""

from dataclasses import dataclass
from typing import Protocol

from lightanomaly.vision.detections import Image, TrackedPerson, TrackScores
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.tracking.track_features import FeatureWindows


@dataclass(frozen=True, slots=True)
class DetectorOutput:
    """A detector's result for one step."""

    records: tuple[TrackScores, ...] = ()
    people: tuple[TrackedPerson, ...] = ()
    motion_fraction: float = 0.0
    """The fraction of the frame that changed."""
    windows: FeatureWindows | None = None
    """The feature window of each record, if the model has retrainable heads."""


class Detector(Protocol):
    """Holds the state of one source. The pipeline creates a new one after a seek or a discontinuity."""

    tracks_people: bool
    """Whether its output has `people`, which the rules need."""
    history_s: float
    """The duration of frame history that it needs."""

    @property
    def patch(self) -> Image | None:
        """The network's latest input, as an RGB image."""

    def process_frame(self, time_s: float, history: FrameHistory) -> DetectorOutput | None:
        """Process the newest frame of `history`. Returns None for a frame that it does not score."""

    def flush_scores(self, time_s: float) -> DetectorOutput:
        """Return the scores that are still pending at the end of input."""
