"""The latest analysis results of one source."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lightanomaly.live.api.snapshots import ModelInputPreview
from lightanomaly.vision.detections import Box
from lightanomaly.vision.zones import Zone

_MAX_SCORE_HISTORY_LENGTH = 1200
"""Four minutes at five scored steps per second."""
_MAX_ALARM_MARKER_COUNT = 100
_EMPTY_INPUT_PREVIEW = ModelInputPreview()

ScorePoint = tuple[float, dict[str, float]]
"""A media time in seconds and the maximum score of each kind at that time."""


class LatestDetections(NamedTuple):
    """Result of the most recent scored step."""

    tracks: Sequence[tuple[int, Box, Mapping[str, float]]] = ()
    """Track ID, bounding box and per-kind scores of each track."""
    scores: Mapping[str, float] = {}
    """Maximum score of each kind over all tracks."""
    motion_fraction: float = 0.0


class AnalysisOutput:
    """Written by the source's stream processor or, for a camera in a shard, by its proxy.

    Any thread may read it. Copy a deque with `list` before iterating over it on another thread.
    """

    def __init__(self) -> None:
        self.error_message = ""
        """The error that makes the analysis fail; empty while it works."""
        self.latest_detections = LatestDetections()
        self.score_history: deque[ScorePoint] = deque(maxlen=_MAX_SCORE_HISTORY_LENGTH)
        self.alarm_markers: deque[tuple[float, str]] = deque(maxlen=_MAX_ALARM_MARKER_COUNT)
        """Media time and kind of each alarm. In a shard, the worker drains it as a queue."""
        self.dismissed_peaks: deque[tuple[float, str, float]] = deque(maxlen=_MAX_ALARM_MARKER_COUNT)
        """Likewise the time, kind and first-stage score of each peak that the verifier dismissed."""
        self._input_preview: tuple[ModelInputPreview, tuple[Zone, ...]] = (_EMPTY_INPUT_PREVIEW, ())

    def set_input_preview(self, preview: ModelInputPreview, zones: tuple[Zone, ...]) -> None:
        """Store the model input together with the zones that were applied to it."""
        self._input_preview = preview, zones

    def get_input_preview(self, zones: tuple[Zone, ...]) -> ModelInputPreview:
        """Return the model input, or an empty one if it predates `zones` and could expose a masked area."""
        preview, applied_zones = self._input_preview
        return preview if applied_zones == zones else _EMPTY_INPUT_PREVIEW

    def truncate_score_history(self, time_s: float) -> None:
        """Remove points later than `time_s`, which exist after a backward seek."""
        while self.score_history and self.score_history[-1][0] > time_s:
            self.score_history.pop()
