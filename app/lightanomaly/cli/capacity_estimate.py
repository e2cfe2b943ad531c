"""Estimates the camera capacity of this machine from a single-core decode and analysis benchmark."""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.scan.process_pool import count_usable_cores
from lightanomaly.settings.paths import get_demo_path
from lightanomaly.settings.schema import MAX_CAMERA_COUNT, DetectionSettings
from lightanomaly.video.encoding import encode_h264
from lightanomaly.video.file.source import FileSource

_USABLE_CPU_FRACTION = 0.6
"""The remainder is reserved for network I/O, the UI and load spikes."""
_CLIP_START_S, _CLIP_DURATION_S = 2.0, 2.0
_NOISE_SIGMA = 3.0
"""Standard deviation of the simulated sensor noise, in gray levels."""


def estimate_camera_capacity(
    bundle: Bundle, size: tuple[int, int], frame_rate: int, duration_s: float = 1.5
) -> int:
    """Return how many H.264 cameras, each showing a moving person, this machine can analyze in real time.

    Args:
        bundle: Model to benchmark.
        size: Frame width and height in pixels.
        frame_rate: Frames per second of each camera.
        duration_s: Minimum wall time of the measurement.
    """
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as directory:
        clip_path = Path(directory, "camera.mp4")
        _write_benchmark_clip(clip_path, size, frame_rate)
        realtime_factor = _measure_realtime_factor(clip_path, bundle, duration_s)
    # Count physical cores: SMT adds little decoding or inference throughput.
    core_count = min(count_usable_cores(), psutil.cpu_count(logical=False) or count_usable_cores())
    return min(int(realtime_factor * core_count * _USABLE_CPU_FRACTION), MAX_CAMERA_COUNT)


def _write_benchmark_clip(clip_path: Path, size: tuple[int, int], frame_rate: int) -> None:
    """Encode part of the demo with sensor noise, since noise-free video understates the decoding cost."""
    noise = np.random.default_rng(0).standard_normal((size[1] + 97, size[0]), np.float32) * _NOISE_SIGMA
    noise_image = cv2.merge([np.clip(noise + 3 * _NOISE_SIGMA, 0, 255).astype(np.uint8)] * 3)
    with FileSource(get_demo_path(), interval_s=1 / frame_rate) as demo, clip_path.open("wb") as file:
        frames_by_tick = {
            int(frame.time_s * frame_rate + 1e-6): frame
            for frame in demo.read_frames(_CLIP_START_S, _CLIP_START_S + _CLIP_DURATION_S)
        }
        timed_images = (
            (
                tick / frame_rate,
                cv2.add(cv2.resize(frame.to_rgb(size[0]), size), noise_image[tick * 37 % 97 :][: size[1]]),
            )
            for tick, frame in frames_by_tick.items()
        )
        encode_h264(timed_images, file)


def _measure_realtime_factor(clip_path: Path, bundle: Bundle, duration_s: float) -> float:
    """Return media seconds processed per CPU second. Thread CPU time excludes load from a running engine."""
    pipeline = Pipeline(bundle, DetectionSettings())
    with FileSource(clip_path) as source:

        def process_clip() -> None:
            for frame in source.read_frames():
                pipeline.process_frame(frame)

        process_clip()  # Warm-up: loads the models.
        start_time = time.perf_counter()
        start_cpu_time = time.thread_time()
        pass_count = 0
        while not pass_count or time.perf_counter() - start_time < duration_s:
            process_clip()
            pass_count += 1
    return pass_count * _CLIP_DURATION_S / (time.thread_time() - start_cpu_time)
