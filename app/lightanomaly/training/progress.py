"""Progress reporting for a training job with several stages."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

from lightanomaly.utils.serialization import Key


@dataclass(frozen=True, slots=True)
class TrainingProgress:
    """One progress update. `epoch`, `loss` and `accuracy` are set only while fitting."""

    stage: Annotated[str, Key("stage")]
    fraction: Annotated[float, Key("fraction")]
    """Completed fraction of the entire job, from 0 to 1."""
    remaining_s: Annotated[float | None, Key("left_s")]
    epoch: Annotated[int | None, Key("epoch")] = None
    loss: Annotated[float | None, Key("loss")] = None
    accuracy: Annotated[float | None, Key("accuracy")] = None


ProgressCallback = Callable[[TrainingProgress], None]


class StagedProgress:
    """Converts progress within stages to overall progress and remaining time.

    Args:
        expected_s: Estimated duration of each stage, in execution order.
    """

    def __init__(self, expected_s: Mapping[str, float], on_progress: ProgressCallback | None) -> None:
        self._expected_s = dict(expected_s)
        self._on_progress = on_progress
        self._stage = ""
        self._stage_start_time = 0.0
        self._fraction = 0.0
        self._stage_start_fraction = 0.0

    def report_progress(
        self,
        stage: str,
        stage_fraction: float,
        epoch: int | None = None,
        loss: float | None = None,
        accuracy: float | None = None,
    ) -> None:
        """Report the completed fraction of a stage. Call it with 0 when the stage starts."""
        if stage != self._stage:
            self._stage, self._stage_start_time, self._stage_start_fraction = (
                stage,
                time.monotonic(),
                self._fraction,
            )
        names = list(self._expected_s)
        later_s = sum(self._expected_s[name] for name in names[names.index(stage) + 1 :])
        elapsed_s = time.monotonic() - self._stage_start_time
        # Blend from the estimate to the measured rate over the first quarter of the stage.
        measured_weight = min(1.0, stage_fraction * 4)
        stage_s = (1 - measured_weight) * self._expected_s[stage] + (
            measured_weight * elapsed_s / stage_fraction if stage_fraction else 0.0
        )
        completed_ratio = stage_fraction * stage_s / max(stage_s + later_s, 1e-9)
        self._fraction = max(
            self._fraction, self._stage_start_fraction + (1 - self._stage_start_fraction) * completed_ratio
        )
        if self._on_progress:
            remaining_s = round((1 - stage_fraction) * stage_s + later_s, 1)
            self._on_progress(
                TrainingProgress(stage, round(self._fraction, 4), remaining_s, epoch, loss, accuracy)
            )
