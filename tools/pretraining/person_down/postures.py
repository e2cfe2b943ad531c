"""Reads `postures.csv`: the model-labelled posture in one late frame of each clip of the fall data sets."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.inference.verifier.crops import FRAME_SIDE_PX
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image

POSTURE_DATASETS = ("urfall", "le2i", "le2i-extra", "gmdcsa24", "generated-beds")


@dataclass(frozen=True, slots=True)
class PostureLabel:
    """The posture in one frame."""

    clip: LabeledClip
    time_s: float
    posture: str
    """`floor`; `resting` on a bed or sofa; `other`; or `unclear`, such as crawling or hanging from a bed."""


def read_posture_labels(clips: Iterable[LabeledClip]) -> list[PostureLabel]:
    """Return the labels of those of `clips` that have one."""
    clips_by_path = {clip.path.relative_to(clip.dataset_directory.parent).as_posix(): clip for clip in clips}
    with Path(__file__).with_name("postures.csv").open(newline="") as file:
        return [
            PostureLabel(clips_by_path[row["path"]], float(row["time_s"]), row["posture"])
            for row in csv.DictReader(file)
            if row["path"] in clips_by_path
        ]


def read_frame(clip: LabeledClip, time_s: float) -> Image:
    """Return the RGB frame at `time_s`."""
    with FileSource(clip.path, thread_count=1) as source:
        return next(source.read_frames(time_s)).to_rgb(FRAME_SIDE_PX)
