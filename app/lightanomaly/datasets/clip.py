"""The labeled clip, and the label that applies at each time within it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from lightanomaly.utils.intervals import Interval, contains_time, merge_intervals
from lightanomaly.utils.serialization import Key
from lightanomaly.vision.kinds import FALL

NORMAL = "normal"
ABNORMAL = "abnormal"
ANY_KIND_LABELS = (ABNORMAL, "suspicious")
"""Generic labels, which match an event of any kind."""
EVENT_TOLERANCE_S = 2.0
"""An alarm within this time of a labeled interval matches that interval."""
_LABEL_MARGIN_S = 0.5
"""Frames this close to a labeled interval are not trained on, because its boundaries are imprecise."""
POST_FALL_EXCLUSION_S = 60.0
"""Time after a fall that counts as neither event nor normal: the person may be lying or getting up."""


@dataclass(frozen=True, slots=True)
class LabeledClip:
    """A video file with its ground truth."""

    path: Annotated[Path, Key("path")]
    label: Annotated[str, Key("label")]
    """`normal`, or the kind of event."""
    intervals: Annotated[tuple[Interval, ...], Key("spans")] = ()
    """Sorted (start_s, end_s) of each event. Empty if the label applies to the entire clip."""
    group: Annotated[str, Key("group")] = ""
    """Identifies the room, person or recording. A split never separates the clips of one group."""
    dataset_directory: Annotated[Path, Key("folder")] = Path()
    """Root of the dataset that contains the clip."""

    @property
    def is_event(self) -> bool:
        """Whether the clip contains an event."""
        return self.label != NORMAL

    @property
    def is_grouped(self) -> bool:
        """False if no group was found for the clip, so that its own path is its group."""
        return not self.group.endswith(f"/{self.path.name}")

    @property
    def dataset_name(self) -> str:
        """Name of the dataset directory."""
        return self.dataset_directory.name

    def get_excluded_intervals(self, tolerance_s: float) -> list[Interval]:
        """Return the sorted, disjoint intervals around events that do not count as normal footage."""
        after_s = POST_FALL_EXCLUSION_S if self.label == FALL else tolerance_s
        return merge_intervals(
            (max(start_s - tolerance_s, 0.0), end_s + after_s) for start_s, end_s in self.intervals
        )

    def get_label_at(self, time_s: float) -> str | None:
        """Return the training label at `time_s`, or None next to an event's boundary and after a fall."""
        if not self.intervals or contains_time(self.intervals, time_s):
            return self.label
        return None if contains_time(self.get_excluded_intervals(_LABEL_MARGIN_S), time_s) else NORMAL


def count_clips(clips: Sequence[LabeledClip]) -> dict[str, dict[str, int]]:
    """Return the number of clips by dataset name and then by label."""
    dataset_names = sorted({clip.dataset_name for clip in clips})
    return {
        name: dict(Counter(clip.label for clip in clips if clip.dataset_name == name))
        for name in dataset_names
    }
