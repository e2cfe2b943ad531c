"""Measures `lightanomaly scan` against DVR-Scan and decoding alone, as processes with default settings.

python -m benchmarks.scan            # about a minute, once the inputs are made
python -m benchmarks.scan --full     # an hour of video, 1,000 clips, and every size and codec
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random

from benchmarks.common import (
    CACHE_DIRECTORY,
    LIGHTANOMALY_COMMAND,
    ProcessMeasurement,
    ResultRow,
    print_table,
    run_process,
)
from benchmarks.scan_inputs import VIDEO_FORMATS, get_busy_video, get_mostly_static_video, get_short_clips

DVR_SCAN_REQUIREMENT = "dvr-scan-headless==1.8.2.1"
_DECODE_SCRIPT = """
import av, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].thread_type = "AUTO"
    for frame in container.decode(video=0):
        pass
"""
_FIRST_FRAME_SCRIPT = """
import sys
import lightanomaly.cli.scan
from lightanomaly.scan.single_file import scan_file
from lightanomaly.inference.bundle import load_bundle
scan_file(sys.argv[1], load_bundle(), is_cancelled=lambda: True)
assert "tensorflow" not in sys.modules
"""


def install_dvr_scan() -> Path:
    """Return DVR-Scan's executable, installed in its own environment to avoid an OpenCV conflict."""
    home = CACHE_DIRECTORY / "dvr-scan"
    if not (home / "bin/dvr-scan").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "-q", DVR_SCAN_REQUIREMENT], check=True)
    return home / "bin/dvr-scan"


def measure_scan(path: Path, repeat_count: int = 1) -> ProcessMeasurement:
    """Measure `lightanomaly scan` on `path`."""
    return run_process(*LIGHTANOMALY_COMMAND, "scan", path, "--json", repeat_count=repeat_count)


def measure_decoding(path: Path, repeat_count: int = 1) -> ProcessMeasurement:
    """Measure decoding every frame of `path` with PyAV."""
    return run_process(sys.executable, "-c", _DECODE_SCRIPT, path, repeat_count=repeat_count)


def _format_times(run: ProcessMeasurement) -> str:
    return f"{run.wall_s:.2f} s ({run.cpu_s:.1f} CPU)"


def create_speedup_row(
    description: str, measured: ProcessMeasurement, baseline: ProcessMeasurement, target: str
) -> ResultRow:
    """Report how many times faster `measured` is than `baseline`."""
    return ResultRow(
        description,
        _format_times(measured),
        _format_times(baseline),
        f"{baseline.wall_s / measured.wall_s:.2f}× as fast",
        target,
    )


def create_slowdown_row(
    description: str, measured: ProcessMeasurement, baseline: ProcessMeasurement, target: str
) -> ResultRow:
    """Report how many times longer `measured` takes than `baseline`."""
    return ResultRow(
        description,
        _format_times(measured),
        _format_times(baseline),
        f"{measured.wall_s / baseline.wall_s:.2f}× the time",
        target,
    )


def measure_busy_videos(full: bool, repeat_count: int) -> Iterator[ResultRow]:
    """Yield the scan times of videos with continuous motion."""
    sizes, codecs = (VIDEO_FORMATS, ("H.264", "H.265")) if full else (("1080p",), ("H.264",))
    for size, codec, b_frames in product(sizes, codecs, (True, False)):
        path = get_busy_video(size, codec, b_frames, 20 if size == "4K" else 40)
        name = f"busy {size} {codec}, {'with' if b_frames else 'no'} B-frames"
        measured, peer, has_goal = (
            measure_scan(path, repeat_count),
            (install_dvr_scan(), "-i", path, "-so", "-q"),
            size == "1080p",
        )
        yield create_slowdown_row(
            f"{name}: decoding alone",
            measured,
            measure_decoding(path, repeat_count),
            "at most 1.5×" * has_goal,
        )
        fast_peer_run = run_process(*peer, "-df", 4, "-fs", 1, repeat_count=repeat_count)
        yield create_speedup_row(
            f"{name}: dvr-scan -so -df 4 -fs 1", measured, fast_peer_run, "1.2×, aim 2×" * has_goal
        )
        if has_goal and (full or not b_frames):
            yield create_speedup_row(f"{name}: dvr-scan -so", measured, run_process(*peer), "5×, aim 10×")


def measure_static_videos(full: bool, repeat_count: int) -> Iterator[ResultRow]:
    """Yield the scan times of videos that are 95% static."""
    cases = [(60, "1080p", "H.264", False), (10, "1080p", "H.265", True), (60, "360p", "H.264", True)]
    for minutes, size, codec, b_frames in cases if full else [(10, "1080p", "H.264", False)]:
        path = get_mostly_static_video(minutes, size, codec, b_frames)
        measured = measure_scan(path, repeat_count)
        skipped_fraction = json.loads(measured.output)["passed_over_s"] / 60 / minutes
        name = f"{minutes} min of {size} {codec}, 95% still, {skipped_fraction:.0%} skipped: decoding alone"
        yield create_speedup_row(name, measured, measure_decoding(path), "1×, aim 3×")


def measure_short_clips(full: bool, repeat_count: int) -> Iterator[ResultRow]:
    """Yield the scan time of many two-second clips, against the same frames in one file."""
    count = 1000 if full else 100
    directory, full_video = get_short_clips(count)
    name = f"{count} two-second clips: the same frames in one file"
    yield create_slowdown_row(
        name,
        measure_scan(directory, repeat_count),
        measure_scan(full_video, repeat_count),
        "at most 1.5×, aim 1.2×",
    )


def measure_startup_memory_and_seek(full: bool, repeat_count: int) -> Iterator[ResultRow]:
    """Yield the start-up time, the growth of memory with duration, and the seek latency."""
    from lightanomaly.video.file.source import FileSource

    first = run_process(
        sys.executable, "-c", _FIRST_FRAME_SCRIPT, get_busy_video(), repeat_count=repeat_count
    )
    yield ResultRow("start to first analysed frame, and exit", _format_times(first), target="under 2 s")

    size, duration_s = ("1080p", 40) if full else ("360p", 20)
    short_mb, long_mb = (
        measure_scan(get_busy_video(size, duration_s=duration_s * times)).peak_mb for times in (1, 10)
    )
    name = f"memory for a {size} file ten times as long"
    yield ResultRow(
        name, f"{long_mb:.0f} MB", f"{short_mb:.0f} MB", f"{long_mb / short_mb:.2f}×", "within 10%"
    )

    rng, latencies = Random(0), []
    with FileSource(get_busy_video(b_frames=False), thread_count=2) as source:
        for _ in range(40):
            start_time = time.perf_counter()
            next(source.read_frames(rng.uniform(0, source.duration_s))).to_rgb(1280)
            latencies.append(time.perf_counter() - start_time)
    p95_wait = statistics.quantiles(latencies, n=20)[-1]
    yield ResultRow("seek in 1080p, 95th percentile", f"{p95_wait * 1000:.0f} ms", target="under 250 ms")


BENCHMARK_GROUPS = {
    "busy": measure_busy_videos,
    "still": measure_static_videos,
    "clips": measure_short_clips,
    "other": measure_startup_memory_and_seek,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--only", choices=BENCHMARK_GROUPS, action="append")
    parser.add_argument("--repeats", type=int, default=1, help="the median run counts")
    options = parser.parse_args()
    print_table(
        [
            row
            for name in options.only or BENCHMARK_GROUPS
            for row in BENCHMARK_GROUPS[name](options.full, options.repeats)
        ]
    )


if __name__ == "__main__":
    main()
