"""The model and detection settings that a recording is scanned with."""

import json
from functools import cached_property
from typing import Self

from pydantic import BaseModel, ConfigDict

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import PIPELINE_VERSION, get_thresholds
from lightanomaly.inference.verifier.availability import can_verify
from lightanomaly.scan.file_boundaries import FileBoundary
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.hashing import hash_bytes
from lightanomaly.video.file.metadata import VideoMetadata
from lightanomaly.vision.kinds import (
    DEFAULT_KINDS,
    INTRUSION,
    LOITERING,
    PERSON_DOWN,
    RULE_KINDS,
    SENSITIVITIES,
    UNUSUAL,
    Sensitivity,
)


class ScanParameters(BaseModel):
    """The parameters of a scan. The field names are a stored format.

    The model's thresholds are included, so that stored scores stay usable after the model is deleted.
    """

    model_config = ConfigDict(frozen=True)

    model: str
    """The bundle's directory."""
    model_name: str
    digest: str
    model_kinds: tuple[str, ...]
    levels: dict[Sensitivity, dict[str, float]]
    """The threshold of each enabled kind at each sensitivity."""
    watch: DetectionSettings
    normal: str = ""
    """A directory of normal footage for the motion baseline, or an empty string."""
    pipeline: int = 1
    """`PIPELINE_VERSION` at the time of the scan, so that stored scores are still found after an upgrade."""
    verified: bool = False
    """Whether the verifier decides the candidates."""

    @classmethod
    def from_bundle(
        cls, bundle: Bundle, detection_settings: DetectionSettings, baseline_directory: str = ""
    ) -> Self:
        """Build the parameters for scanning with `bundle` and the current pipeline version."""
        return cls(
            model=str(bundle.directory.absolute()),
            model_name=bundle.manifest.name,
            digest=bundle.digest,
            model_kinds=bundle.manifest.kinds,
            levels={
                level: get_thresholds(bundle, detection_settings.replace_sensitivity(level))
                for level in SENSITIVITIES
            },
            watch=detection_settings,
            normal=baseline_directory if UNUSUAL in detection_settings.kinds else "",
            pipeline=PIPELINE_VERSION,
            verified=can_verify(bundle),
        )

    @property
    def thresholds(self) -> dict[str, float]:
        """The threshold of each enabled kind at the selected sensitivity."""
        return {
            kind: self.levels[self.watch.get_sensitivity(kind)][kind]
            for kind in self.levels[self.watch.sensitivity]
        }

    def has_model(self, bundle: Bundle) -> bool:
        """Whether this scan used `bundle` and the current pipeline."""
        return (self.digest, self.pipeline) == (bundle.digest, PIPELINE_VERSION)

    def can_run_with(self, bundle: Bundle) -> bool:
        """Whether `bundle`, the current pipeline and the installed weights reproduce this scan's scores."""
        return self.has_model(bundle) and self.verified == can_verify(bundle)

    def with_sensitivity(self, sensitivity: Sensitivity) -> Self:
        """Return a copy with another sensitivity."""
        return self.model_copy(update={"watch": self.watch.replace_sensitivity(sensitivity)})

    @property
    def disabled_kinds(self) -> list[str]:
        """The kinds that are not detected. For a single-class model they include `fall` and `violence`."""
        all_kinds = dict.fromkeys([*self.model_kinds, *DEFAULT_KINDS, *RULE_KINDS])
        has_intrusion_zone = any(zone.kind == INTRUSION for zone in self.watch.zones)
        return [
            kind
            for kind in all_kinds
            if kind not in self.thresholds or (kind == INTRUSION and not has_intrusion_zone)
        ]

    @property
    def enabled_kinds(self) -> list[str]:
        """The kinds that are detected."""
        return [kind for kind in self.thresholds if kind not in self.disabled_kinds]

    @cached_property
    def cache_key(self) -> str:
        """A hash of everything that the scores depend on, except the footage. Sensitivity is excluded."""
        detection_settings = self.watch
        loiter_s = detection_settings.loiter_s if LOITERING in detection_settings.kinds else 0
        zones = sorted((zone.kind, zone.points, *zone.applies_to) for zone in detection_settings.zones)
        model_key = f"{self.digest} verified" if self.verified else self.digest
        if PERSON_DOWN in self.thresholds:
            model_key += f" {PERSON_DOWN} {detection_settings.person_down_s:g}"
        rotation = [] if detection_settings.rotate is None else [detection_settings.rotate]
        return _hash_values(
            self.pipeline,
            model_key,
            sorted(detection_settings.kinds),
            zones,
            loiter_s,
            self.normal,
            *rotation,
        )

    def get_scan_key(self, *videos: VideoMetadata) -> str:
        """Return the key of the stored scan of `videos`."""
        return _hash_values(self.cache_key, *((video.content_hash, video.modified_ns) for video in videos))

    def get_boundary_key(self, boundary: FileBoundary) -> str:
        """Return the key of the stored rescan of `boundary`."""
        return self.get_scan_key(
            boundary.next_video, *(segment.video for segment in boundary.context.segments)
        )


def _hash_values(*values: object) -> str:
    return hash_bytes(json.dumps(values).encode(), 32)
