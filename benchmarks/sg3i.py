"""Measures SG3I construction against Farnebäck optical flow and a dynamic image (the paper's Table 5).

Each method converts decoded 640×480 color frames into one network input, on one thread.
"""

import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import ResultRow, print_table
from lightanomaly.settings.paths import get_resources_directory
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image
from lightanomaly.vision.sg3i import crop_motion_patch, find_motion_box, stack_frames

WINDOW_FRAME_COUNT = 10
"""Frames in a dynamic image."""
_RANK_WEIGHTS = 2 * np.arange(1, WINDOW_FRAME_COUNT + 1, dtype=np.float32) - WINDOW_FRAME_COUNT - 1


def _convert_to_gray(frames: Sequence[Image]) -> list[Image]:
    return [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]


def compute_sg3i(frames: Sequence[Image]) -> Image:
    """Stack the last three frames in gray."""
    return stack_frames(_convert_to_gray(frames[-3:]))


def compute_sg3i_and_patch(frames: Sequence[Image]) -> Image:
    """Compute an SG3I, and crop its motion patch."""
    sg3i_image = compute_sg3i(frames)
    return crop_motion_patch(sg3i_image, find_motion_box(sg3i_image) or (0, 0, 1, 1), 75)


def compute_optical_flow(frames: Sequence[Image]) -> Image:
    """Compute Farnebäck flow with the parameters of OpenCV's example."""
    return cv2.calcOpticalFlowFarneback(*_convert_to_gray(frames[-2:]), None, 0.5, 3, 15, 3, 5, 1.2, 0)


def compute_dynamic_image(frames: Sequence[Image]) -> Image:
    """Compute approximate rank pooling, which is one weighted sum of the frames."""
    total = np.zeros(frames[0].shape, np.float32)
    for pair in range(0, WINDOW_FRAME_COUNT, 2):
        first, second = _RANK_WEIGHTS[pair : pair + 2].tolist()
        total += cv2.addWeighted(frames[pair], first, frames[pair + 1], second, 0, dtype=cv2.CV_32F)
    return cv2.normalize(total, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def measure_rates(video: Path, duration_s: float = 1.0) -> dict[str, float]:
    """Return the inputs computed per second of CPU time, by function name."""
    cv2.setNumThreads(1)
    with FileSource(video) as source:
        middle_frames = islice(
            source.read_frames(max(0.0, source.duration_s / 2 - 0.8)), 4 * WINDOW_FRAME_COUNT
        )
        frames = [cv2.resize(frame.to_rgb(640), (640, 480)) for frame in middle_frames]
    methods = (compute_sg3i, compute_sg3i_and_patch, compute_optical_flow, compute_dynamic_image)
    # Warm up every method first, so that the memory allocator is in a steady state for all.
    for method in methods:
        method(frames[:WINDOW_FRAME_COUNT])
    return {method.__name__: _measure_rate(method, frames, duration_s) for method in methods}


def _measure_rate(
    method: Callable[[Sequence[Image]], Image], frames: Sequence[Image], duration_s: float
) -> float:
    count, start_time = 0, time.process_time()
    while (elapsed_s := time.process_time() - start_time) < duration_s:
        start = count % (len(frames) - WINDOW_FRAME_COUNT + 1)
        method(frames[start : start + WINDOW_FRAME_COUNT])
        count += 1
    return count / elapsed_s


def main() -> None:
    measured = measure_rates(get_resources_directory() / "demo.mp4", duration_s=3)

    def create_row(description: str, method_name: str, baseline: str, target: str = "") -> ResultRow:
        ratio = measured[method_name] / measured[baseline]
        return ResultRow(
            description,
            f"{measured[method_name]:.0f}/s",
            f"{measured[baseline]:.1f}/s",
            f"{ratio:.1f}× faster",
            target,
        )

    print_table(
        [
            create_row("SG3I against Farnebäck flow", "compute_sg3i", "compute_optical_flow", "20× faster"),
            create_row("SG3I against a dynamic image", "compute_sg3i", "compute_dynamic_image", "4× faster"),
            create_row(
                "SG3I and its patch against Farnebäck flow", "compute_sg3i_and_patch", "compute_optical_flow"
            ),
            create_row(
                "SG3I and its patch against a dynamic image",
                "compute_sg3i_and_patch",
                "compute_dynamic_image",
            ),
        ],
        "Network inputs at 640×480, in processor time",
    )


if __name__ == "__main__":
    main()
