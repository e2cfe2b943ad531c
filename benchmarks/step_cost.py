"""Measures the default model's CPU time per scored step, by the number of people in view.

python -m benchmarks.step_cost
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from benchmarks.common import ResultRow, get_footage_path, print_table
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image


@dataclass(frozen=True)
class DecodedFrame:
    """A gray frame in memory, so that decoding is excluded from the measurement."""

    time_s: float
    image: Image
    is_discontinuity = False

    def to_gray(self, max_size_px: int) -> Image:
        return self.image


def _measure_step(
    video: str, transform_image: Callable[[Image], Image] = lambda gray: gray
) -> tuple[float, float]:
    """Return the ms per scored step, including the unscored frame before it, and the mean track count."""
    with FileSource(get_footage_path(video)) as source:
        frames = [
            DecodedFrame(frame.time_s, transform_image(frame.to_gray(640)))
            for frame in source.read_frames(0, 30)
        ]
    pipeline = Pipeline(load_bundle(), DetectionSettings())
    pipeline.process_frame(frames[0])
    start_time = time.thread_time()
    steps = [step for frame in frames[1:] if (step := pipeline.process_frame(frame)) and step.is_scored]
    return (time.thread_time() - start_time) * 1000 / len(steps), float(
        np.mean([len(s.records) for s in steps])
    )


def _create_static_transform() -> Callable[[Image], Image]:
    """Return a transform that repeats the first frame with sensor noise."""
    first: list[Image] = []
    rng = np.random.default_rng(0)

    def transform_image(gray: Image) -> Image:
        first[:] = first or [gray]
        return cv2.add(first[0], rng.integers(0, 5, gray.shape, np.uint8))

    return transform_image


def main() -> None:
    cv2.setNumThreads(0)
    cases = (
        (
            "nobody, a still scene",
            _measure_step("ordinary/normal/bottles.mp4", _create_static_transform()),
            0.5,
        ),
        ("nobody, a road with cars", _measure_step("ordinary/normal/car-park.mp4"), 0.5),
        ("nobody, changing light", _measure_step("ordinary/normal/brightness-change.mp4"), 0.5),
        ("nobody, waving foliage", _measure_step("ordinary/normal/sbi-foliage.mp4"), 0.5),
        ("two people", _measure_step("ut-interaction/normal/handshake-004.mp4"), 4),
        (
            "a crowd, side by side with itself",
            _measure_step("umn/normal/scene1-walk-1.mp4", lambda g: np.hstack([g, g])),
            10,
        ),
    )
    print_table(
        [
            ResultRow(f"{description} ({people:.1f} tracked)", f"{ms:.2f} ms", target=f"{target_ms} ms")
            for description, (ms, people), target_ms in cases
        ]
    )


if __name__ == "__main__":
    main()
