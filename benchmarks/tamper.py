"""Counts false camera faults on normal footage, and the faults that are found when it is tampered with.

Usage: python -m benchmarks.tamper [--only TEXT]

One frame a second of every normal clip is decoded once and cached. The lighting changes and the tampering are
applied to those frames, not filmed.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.common import FOOTAGE_DIRECTORY, ResultRow, get_cached_path, get_footage_path, print_table
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image
from lightanomaly.vision.tamper.detector import TamperDetector

_UNFIXED_DATASETS = ("hockey", "tv-interactions", "kth")
"""Filmed with a moving or zooming camera, or edited."""
_MIN_SCENE_S = 30
_CLIPS_PER_DATASET = 3
_ONSET_S = 5


class Condition(NamedTuple):
    """A change to the frames of a clip from `onset_s` on, and the time that is observed after it."""

    description: str
    change_frame: Callable[[Image, int], Image]
    """Receives a frame and the seconds since the onset."""
    duration_s: int
    onset_s: int = _ONSET_S
    is_stuck: bool = False


def _load_frames(path: Path) -> np.ndarray:
    def write_frames(output_path: Path) -> None:
        frames: dict[int, Image] = {}
        with FileSource(path, interval_s=1.0) as source:
            for frame in source.read_frames():
                if int(frame.time_s) not in frames:
                    frames[int(frame.time_s)] = frame.to_gray(640)
        np.save(output_path, np.stack(list(frames.values())))

    name = "--".join(path.relative_to(FOOTAGE_DIRECTORY).parts) + ".npy"
    frames: np.ndarray = np.load(get_cached_path(name, write_frames), mmap_mode="r")
    return frames


@cache
def _create_noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, 2, shape).astype(np.float32)


def _add_noise(image: np.ndarray, second: int) -> Image:
    return cv2.add(image, _create_noise(image.shape, second % 3), dtype=cv2.CV_8U)


def _blur_frame(gray: Image, sigma_px: float) -> Image:
    """Blur by `sigma_px`, which refers to a width of 640 px."""
    return cv2.GaussianBlur(gray, (0, 0), max(0.1, sigma_px * gray.shape[1] / 640))


def _cover_frame(gray: Image, fraction: float, cover: Image | int, is_from_top: bool = False) -> Image:
    covered_frame = gray.copy()
    region = (
        np.s_[: round(fraction * len(gray))] if is_from_top else np.s_[:, : round(fraction * gray.shape[1])]
    )
    covered_frame[region] = cover if isinstance(cover, int) else cover[region]
    return covered_frame


@cache
def _create_texture(shape: tuple[int, ...], grid_size: int, seed: int = 0) -> Image:
    cells = np.random.default_rng(seed).integers(40, 220, (grid_size, grid_size), np.uint8)
    return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_CUBIC)


@cache
def _create_infrared_gain(shape: tuple[int, ...]) -> np.ndarray:
    """Return a lamp's falloff from the center, times a reflectance that varies over the scene."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    gain: np.ndarray = (np.exp(-0.8 * (x**2 + y**2)) * _create_texture(shape, 6) / 130).astype(np.float32)
    return gain


def _simulate_infrared(gray: Image) -> np.ndarray:
    return _blur_frame(cv2.sqrt(gray.astype(np.float32)) * 14, 1.5) * _create_infrared_gain(gray.shape)


def _simulate_day(gray: Image, second: int) -> np.ndarray:
    """Fade to dusk for 60 s, switch to infrared for 70 s, and return to daylight."""
    if second < 60:
        return gray * np.float32(1 - 0.8 * second / 60)
    return _simulate_infrared(gray) if second < 130 else gray


def _draw_clock(gray: Image, second: int) -> Image:
    scale = gray.shape[1] / 640
    text = f"2027-01-02 18:{second // 60:02}:{second % 60:02}"
    return cv2.putText(gray.copy(), text, (round(10 * scale), round(28 * scale)), 0, 0.8 * scale, 255, 2)


def _pan_frame(gray: Image, fraction: float) -> Image:
    shift = np.array([[1, 0, fraction * gray.shape[1]], [0, 1, 0]], np.float32)
    return cv2.warpAffine(gray, shift, gray.shape[::-1], borderMode=cv2.BORDER_REFLECT)


_LIGHTING_CONDITIONS = (
    Condition("dusk, infrared, then day", _simulate_day, 140),
    Condition("day and infrared alternate", lambda g, s: g if s // 10 % 2 else _simulate_infrared(g), 30),
    Condition(
        "infrared at the first start, then day", lambda g, s: g if s > 9 else _simulate_infrared(g), 25, 0
    ),
    Condition("lights dimmed to 15%, then on", lambda g, s: g * np.float32(0.15 if s < 15 else 1), 25),
)
_TAMPER_CONDITIONS = (
    Condition("blur, sigma 8 px", lambda g, _: _blur_frame(g, 8), 10),
    Condition("blur, sigma 8 px, before the first start", lambda g, _: _blur_frame(g, 8), 10, 0),
    Condition("blur, sigma 5 px, before the first start", lambda g, _: _blur_frame(g, 5), 10, 0),
    Condition("focus drifts to sigma 8 px in 80 s", lambda g, s: _blur_frame(g, min(s / 10, 8)), 90),
    Condition("view drifts by 20% in 80 s", lambda g, s: _pan_frame(g, min(s / 400, 0.2)), 90),
    Condition("60% covered, gray, from the left", lambda g, _: _cover_frame(g, 0.6, 120), 10),
    Condition("60% covered, black, from the top", lambda g, _: _cover_frame(g, 0.6, 8, True), 10),
    Condition("60% covered before the first start", lambda g, _: _cover_frame(g, 0.6, 120), 10, 0),
    Condition("60% covered, textured", lambda g, _: _cover_frame(g, 0.6, _create_texture(g.shape, 30)), 70),
    Condition("80% covered, textured", lambda g, _: _cover_frame(g, 0.8, _create_texture(g.shape, 30)), 70),
    Condition("turned away", lambda g, _: np.roll(g, g.shape[1] // 4, axis=1), 10),
    Condition("black tape, under a clock", lambda g, s: _draw_clock(np.full_like(g, 6), s), 10),
    Condition("stuck picture, under a clock", _draw_clock, 15, is_stuck=True),
)


def _iter_changed_frames(frames: np.ndarray, condition: Condition) -> Iterator[Image]:
    """Yield a frame a second. A short clip plays forward and backward in turn."""
    for second in range(condition.onset_s + condition.duration_s):
        elapsed_s = second - condition.onset_s
        index = min(second, condition.onset_s) if condition.is_stuck else second
        gray = np.array(frames[len(frames) - 1 - abs(index % (2 * len(frames) - 2) - len(frames) + 1)])
        if elapsed_s >= 0:
            gray = condition.change_frame(gray, elapsed_s)
        yield gray if condition.is_stuck else _add_noise(gray, second)


def _find_fault(frames: Iterator[Image]) -> tuple[int, str] | None:
    """Return the second and the state of the first fault. `dark` is a notice."""
    detector = TamperDetector()
    states = ((second, detector.check_frame(second, gray)) for second, gray in enumerate(frames))
    return next(((second, state) for second, state in states if state not in ("clear", "dark")), None)


def _count_false_faults(description: str, clips: dict[Path, np.ndarray]) -> ResultRow:
    fault_count = 0
    for path, frames in clips.items():
        if fault := _find_fault(map(np.array, frames)):
            fault_count += 1
            print(f"{path.relative_to(FOOTAGE_DIRECTORY)}: {fault[1]} at {fault[0]} s")
    minutes = sum(map(len, clips.values())) / 60
    return ResultRow(f"{description}, {minutes:.0f} min", f"{fault_count} of {len(clips)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose description contains this text")
    selection = parser.parse_args().only
    cv2.setNumThreads(0)
    clips = {path: _load_frames(path) for path in sorted(get_footage_path("").glob("*/normal/**/*.mp4"))}
    datasets = {path: path.relative_to(FOOTAGE_DIRECTORY).parts[0] for path in clips}
    fixed_clips = {path: frames for path, frames in clips.items() if datasets[path] not in _UNFIXED_DATASETS}
    other_clips = {path: frames for path, frames in clips.items() if path not in fixed_clips}
    rows = [
        _count_false_faults(description, group)
        for description, group in (("normal, fixed cameras", fixed_clips), ("normal, others", other_clips))
        if selection in description
    ]
    scenes: dict[Path, np.ndarray] = {}
    scene_counts: Counter[str] = Counter()
    for path, frames in fixed_clips.items():
        if len(frames) >= _MIN_SCENE_S and scene_counts[datasets[path]] < _CLIPS_PER_DATASET:
            scene_counts[datasets[path]] += 1
            scenes[path] = frames
    for conditions, target in ((_LIGHTING_CONDITIONS, 0), (_TAMPER_CONDITIONS, len(scenes))):
        for condition in (item for item in conditions if selection in item.description):
            faults = {
                path: _find_fault(_iter_changed_frames(item, condition)) for path, item in scenes.items()
            }
            for path, fault in faults.items():
                if bool(fault) != bool(target):
                    print(
                        f"{condition.description}: {path.relative_to(FOOTAGE_DIRECTORY)}: {fault or 'missed'}"
                    )
            delays_s = [fault[0] - condition.onset_s for fault in faults.values() if fault]
            measured = f"{len(delays_s)} of {len(scenes)}" + (
                f", within {max(delays_s)} s" if delays_s else ""
            )
            rows.append(ResultRow(condition.description, measured, target=str(target)))
    print_table(rows, "Clips with a camera fault")


if __name__ == "__main__":
    main()
