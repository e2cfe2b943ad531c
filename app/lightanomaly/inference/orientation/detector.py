"""Schedules orientation probes for one source, and holds the rotation that they establish."""

import math
from collections.abc import Callable, Iterable, Sequence

from lightanomaly.inference.orientation.probe import probe_rotations
from lightanomaly.video.source import Frame
from lightanomaly.vision.orientation_evidence import WINDOW_PROBE_COUNT, OrientationEvidence
from lightanomaly.vision.rotation import ROTATIONS, Rotation
from lightanomaly.vision.sampling import FrameHistory, get_tick_index
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_PROBE_INTERVAL_S = 0.38
"""Every second step, with a margin for jitter."""
_MIN_HISTORY_LENGTH = 3
_HISTORY_S, _FRAME_INTERVAL_S, _FRAME_SIDE_PX = 1.2, 0.1, 640
"""The input of the shipped person network."""
_RETRY_DELAY_S = 30.0
"""The pause after the first undecided round. It doubles with each further one."""
_RECHECK_DELAY_S = 600.0
"""The pause after a decision, and the longest pause. Rechecking notices a camera that was remounted."""


class OrientationDetector:
    """Probes in rounds of up to `WINDOW_PROBE_COUNT` probes, with pauses that make the cost negligible.

    Args:
        rotation: Applies until the evidence contradicts it.
        on_change: Receives each new rotation.
    """

    def __init__(
        self, rotation: Rotation = 0, on_change: Callable[[Rotation], None] = lambda _: None
    ) -> None:
        self.rotation = rotation
        """The clockwise rotation that makes the source's frames upright."""
        self.is_decided = False
        """Whether evidence has confirmed or changed the initial rotation."""
        self._on_change = on_change
        self._evidence = OrientationEvidence()
        self._last_probe_s, self._delay_s = -math.inf, _PROBE_INTERVAL_S
        self._round_count = self._probe_count = 0

    def observe_frames(self, history: FrameHistory, has_tracks: bool) -> None:
        """Probe the newest frames of `history` if that is due. They must be rotated by `rotation` already.

        Args:
            has_tracks: Whether anyone is tracked. After the first round, other motion is not probed.
        """
        history.duration_s = max(history.duration_s, _HISTORY_S)
        time_s = history.get_frame_at_lag(0)[0]
        self._last_probe_s = min(self._last_probe_s, time_s)
        if (
            time_s - self._last_probe_s < self._delay_s
            or len(history) < _MIN_HISTORY_LENGTH
            or (self._round_count and not has_tracks)
        ):
            return
        self._last_probe_s, self._delay_s = time_s, _PROBE_INTERVAL_S
        if (probes := probe_rotations(history)) is None:
            return
        self._evidence.add_probes(time_s, probes)
        self._probe_count += 1
        if (correction := self._evidence.decide_rotation()) is not None:
            self._apply_correction(correction)
        elif self._probe_count >= WINDOW_PROBE_COUNT:
            # An ungated first round may have been spent on traffic or foliage, so the second follows at once.
            self._end_round(min(_RETRY_DELAY_S * (2 ** min(self._round_count, 10) - 1), _RECHECK_DELAY_S))

    def observe_file(self, frames: Iterable[Frame], zones: Sequence[Zone]) -> None:
        """Probe unrotated `frames` without a pipeline, until they end or decide. `rotation` must be 0."""
        history, last_tick = FrameHistory(_HISTORY_S), None
        for frame in frames:
            if (tick := get_tick_index(frame.time_s, _FRAME_INTERVAL_S)) != last_tick:
                last_tick = tick
                history.add_frame(frame.time_s, apply_privacy_masks(frame.to_gray(_FRAME_SIDE_PX), zones))
                self.observe_frames(history, has_tracks=False)
            if self.is_decided:
                return
        self.conclude_file()

    def conclude_file(self) -> None:
        """Decide with the criterion for the end of a file, if no decision has been made."""
        if not self.is_decided and (correction := self._evidence.decide_rotation(True)) is not None:
            self._apply_correction(correction)

    def _apply_correction(self, correction: Rotation) -> None:
        self.is_decided, self._evidence = True, OrientationEvidence()
        self._end_round(_RECHECK_DELAY_S)
        if correction:
            self.rotation = ROTATIONS[(self.rotation + correction) // 90 % 4]
            self._on_change(self.rotation)

    def _end_round(self, delay_s: float) -> None:
        self._round_count, self._probe_count = self._round_count + 1, 0
        self._delay_s = max(delay_s, _PROBE_INTERVAL_S)
