"""Immutable configuration of one open source."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypedDict

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import get_thresholds, uses_motion_baseline
from lightanomaly.live.api.snapshots import ArmingState
from lightanomaly.live.sampling_policy import SamplingPolicy
from lightanomaly.settings.schema import Camera, ClipSettings, DetectionSettings, Schedule, is_scheduled
from lightanomaly.vision.kinds import UNUSUAL, Sensitivity
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from lightanomaly.vision.zones import Zone

_STATE_PRECEDENCE: tuple[ArmingState, ...] = ("armed", "snoozed", "off schedule", "disarmed")
"""A camera has the first of these states that any of its kinds has."""


@dataclass(frozen=True, slots=True)
class PipelineConfig:
    """Inputs of a pipeline. The stream processor detects a replacement by identity, between two frames."""

    bundle: Bundle
    detection_settings: DetectionSettings
    thresholds: dict[str, float]
    """Alarm threshold of each enabled kind."""
    motion_baseline: MotionBaseline
    is_verified: bool = False
    """Whether the verifier decides the candidates."""

    @property
    def model_key(self) -> str:
        """Prefix of the model's digest. Stored scores are valid only for the model that produced them."""
        return self.bundle.digest[:12] + ("+verifier" if self.is_verified else "")

    @property
    def active_kinds(self) -> list[str]:
        """The kinds that can raise an alarm."""
        return list(self.thresholds)

    @property
    def baseline_progress(self) -> float | None:
        """Completeness of the motion baseline from 0 to 1; None unless `unusual` uses one."""
        is_used = uses_motion_baseline(self.bundle, self.detection_settings)
        return self.motion_baseline.fit_progress if is_used else None

    @property
    def sampling_policy(self) -> SamplingPolicy:
        """The sampling grid that the model requires."""
        return SamplingPolicy(self.bundle.manifest.input.interval_s)

    def get_thresholds(self, sensitivity: Sensitivity) -> dict[str, float]:
        """Return the threshold of each enabled kind at another sensitivity level."""
        return get_thresholds(self.bundle, self.detection_settings.replace_sensitivity(sensitivity))


class CameraChanges(TypedDict, total=False):
    """The fields of `Camera` that commands change individually."""

    watch: DetectionSettings
    armed: bool
    model: str


@dataclass(frozen=True, slots=True)
class SourceConfig:
    """Settings and operator overrides of one source."""

    camera: Camera
    pipeline_config: PipelineConfig
    is_saved: bool = False
    """Whether the camera is listed in the settings file."""
    snooze_deadlines: Mapping[str | None, float] = field(default_factory=dict)
    """`time.monotonic()` value at which each kind's snooze expires. All processes share that clock.

    The key None is a snooze of the whole camera.
    """
    should_save_baseline: bool = True
    """False while the stored baseline is unreadable, so that the file is not overwritten."""
    clip_settings: ClipSettings = field(default_factory=ClipSettings)

    def replace_baseline(self, motion_baseline: MotionBaseline) -> "SourceConfig":
        """Return a copy whose pipeline uses `motion_baseline`."""
        return replace(self, pipeline_config=replace(self.pipeline_config, motion_baseline=motion_baseline))

    @property
    def zones(self) -> tuple[Zone, ...]:
        """The zones in effect, including command-line overrides."""
        return self.pipeline_config.detection_settings.zones

    def get_snooze_remaining_s(self, kind: str | None = None) -> float:
        """Return the time until the snooze of `kind`, or of the whole camera for None, expires; 0 if none."""
        deadline = self.snooze_deadlines.get(kind)
        return 0.0 if deadline is None else max(0.0, deadline - time.monotonic())

    def get_kind_arming_state(self, kind: str) -> ArmingState:
        """Return whether `kind` raises alarms at this moment ("armed"), or why it does not."""
        return self._get_arming_state(kind, self.camera.watch.get_schedule(kind, self.camera.schedule))

    @property
    def arming_state(self) -> ArmingState:
        """Whether any enabled kind raises alarms at this moment ("armed"), or why none does."""
        states = [self.get_kind_arming_state(kind) for kind in self.pipeline_config.active_kinds]
        return (
            min(states, key=_STATE_PRECEDENCE.index)
            if states
            else self._get_arming_state(None, self.camera.schedule)
        )

    @property
    def is_awaiting_baseline(self) -> bool:
        """Whether `unusual` is the only armed kind, and cannot alarm because its baseline is incomplete."""
        if self.pipeline_config.baseline_progress in (None, 1):
            return False
        active_kinds = self.pipeline_config.active_kinds
        return [kind for kind in active_kinds if self.get_kind_arming_state(kind) == "armed"] == [UNUSUAL]

    def _get_arming_state(self, kind: str | None, schedule: Schedule) -> ArmingState:
        if not self.camera.armed:
            return "disarmed"
        if schedule and not is_scheduled(schedule, datetime.now()):
            return "off schedule"
        return "snoozed" if self.get_snooze_remaining_s() or self.get_snooze_remaining_s(kind) else "armed"
