"""Measures the CPU time and memory that buffering a 1080p main stream beside each camera adds.

    python -m benchmarks.main_stream
    python -m benchmarks.main_stream --cameras 2 --duration 10 --rounds 1

Runs with and without main streams alternate, each in a new process, with every publisher running in both.
The cameras are disarmed, so no clip is encoded; the cost of one clip is measured separately.
The verifier is off: its irregular load would hide the difference, and enlarge the baseline.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.cameras import BUSY_VIDEO, PUBLISHER_COUNT, get_camera_clip, take_sample
from benchmarks.common import ResultRow, get_cached_path, get_footage_path, print_table, run_ffmpeg
from tests.support.rtsp import RtspServer

_FRAME_RATE_HZ = 25
_WARM_UP_S = 25
"""Fills the pre-event buffers."""


class RunResult(NamedTuple):
    """The measurements of one engine run."""

    core_count: float
    peak_memory_mb: float
    slowest_rate_hz: float


def get_main_clip(bit_rate_mbps: float) -> Path:
    """Return the busy scene as 1080p H.264 at a constant bit rate, with a keyframe every 2 s."""
    bits = round(bit_rate_mbps * 1e6)
    filters = f"fps={_FRAME_RATE_HZ},noise=alls=3:allf=t,scale=1920:1080"
    coding = ("-c:v", "libx264", "-preset", "superfast", "-g", 2 * _FRAME_RATE_HZ, "-bf", 0)
    rate_control = ("-b:v", bits, "-maxrate", bits, "-bufsize", 2 * bits, "-pix_fmt", "yuv420p")
    source = get_footage_path(BUSY_VIDEO)
    return get_cached_path(
        f"main-stream-{bits}.mp4",
        lambda path: run_ffmpeg("-i", source, "-vf", filters, "-t", 30, *coding, *rate_control, path),
    )


def measure_run(addresses: list[tuple[str, str]], duration_s: float) -> RunResult:
    """Run a headless engine on pairs of a sub-stream and an optional main stream."""
    from lightanomaly.live.engine import Engine
    from lightanomaly.settings.schema import Camera
    from lightanomaly.settings.store import SettingsStore

    with tempfile.TemporaryDirectory() as home:
        os.environ["LIGHTANOMALY_MODEL_CACHE"] = str(Path(home, "absent"))
        os.environ["LIGHTANOMALY_HOME"] = home
        cameras = tuple(
            Camera(name=f"Camera {number}", source=sub_url, main_source=main_url, armed=False)
            for number, (sub_url, main_url) in enumerate(addresses, 1)
        )
        SettingsStore().update_values(cameras=cameras)
        with Engine(SettingsStore()) as engine:
            time.sleep(_WARM_UP_S)
            samples = [take_sample(engine)]
            while time.monotonic() - samples[0].time_s < duration_s:
                time.sleep(2)
                samples.append(take_sample(engine))
            if faults := [fault for fault in engine.get_state().faults if fault.topic == "main_stream"]:
                raise RuntimeError(f"{faults[0].camera_name}: {faults[0].message}")
    first, last = samples[0], samples[-1]
    span_s = last.time_s - first.time_s
    step_count = min(last.camera_stats[key][0] - stats[0] for key, stats in first.camera_stats.items())
    peak_memory_mb = max(sample.memory_mb for sample in samples)
    return RunResult((last.cpu_s - first.cpu_s) / span_s, peak_memory_mb, step_count / span_s)


def measure_clip_costs(sub_path: Path, main_path: Path) -> list[ResultRow]:
    """Return the CPU time of encoding one 20 s clip from each stream, without and with a privacy zone."""
    from lightanomaly.incidents.clip_encoding import PendingClip, encode_clip
    from lightanomaly.video.file.source import FileSource
    from lightanomaly.vision.zones import Zone

    def read_clip(path: Path) -> PendingClip:
        with FileSource(path) as source:
            return PendingClip("benchmark", 10.0, list(source.read_packets(0, 20.1)), (), "whole")

    def measure_cpu_s(clip: PendingClip) -> float:
        start_time = time.process_time()
        if cause := encode_clip(clip).fallback_cause:
            raise RuntimeError(cause)
        return time.process_time() - start_time

    rows, mask = [], Zone(kind="privacy", points=((0, 0), (0.3, 0), (0.3, 0.3)))
    for description, zones in (("CPU time of one clip", ()), ("with a privacy zone", (mask,))):
        sub_clip = replace(read_clip(sub_path), privacy_zones=zones)
        main_s = measure_cpu_s(replace(sub_clip, main_clip=read_clip(main_path)))
        rows.append(ResultRow(description, f"{main_s:.1f} s", f"{measure_cpu_s(sub_clip):.1f} s"))
    return rows


def create_rows(main_runs: list[RunResult], baseline_runs: list[RunResult]) -> list[ResultRow]:
    """Compare the medians of the runs with and without main streams."""
    main, baseline = (
        RunResult(*map(statistics.median, zip(*runs, strict=True))) for runs in (main_runs, baseline_runs)
    )
    cpu_change = f"{main.core_count / baseline.core_count - 1:+.1%}"
    return [
        ResultRow(
            "cores used", f"{main.core_count:.3f}", f"{baseline.core_count:.3f}", cpu_change, "at most +15%"
        ),
        ResultRow(
            "peak memory",
            f"{main.peak_memory_mb:.0f} MB",
            f"{baseline.peak_memory_mb:.0f} MB",
            f"{main.peak_memory_mb - baseline.peak_memory_mb:+.0f} MB",
        ),
        ResultRow(
            "steps a second, slowest camera", f"{main.slowest_rate_hz:.1f}", f"{baseline.slowest_rate_hz:.1f}"
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--mbps", type=float, default=4.0, help="bit rate of each main stream")
    parser.add_argument("--duration", type=int, default=30, help="seconds of each run, after the warm-up")
    parser.add_argument("--rounds", type=int, default=2, help="pairs of runs")
    parser.add_argument("--no-clips", action="store_true", help="omit the cost of encoding a clip")
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sub_path, main_path = get_camera_clip("busy", "640x360", _FRAME_RATE_HZ), get_main_clip(options.mbps)
    runs: dict[bool, list[RunResult]] = {False: [], True: []}
    with RtspServer() as server:
        publishers = [
            (server.add_camera(f"sub{index}", sub_path), server.add_camera(f"main{index}", main_path))
            for index in range(min(options.cameras, PUBLISHER_COUNT))
        ]
        for has_main_stream in (False, True) * options.rounds:
            addresses = [
                (sub_stream.url, main.url if has_main_stream else "")
                for sub_stream, main in (
                    publishers[index % len(publishers)] for index in range(options.cameras)
                )
            ]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                runs[has_main_stream].append(pool.submit(measure_run, addresses, options.duration).result())
    rows = create_rows(runs[True], runs[False])
    rows += [] if options.no_clips else measure_clip_costs(sub_path, main_path)
    print_table(rows, f"{options.cameras} busy cameras with 1080p main streams of {options.mbps:g} Mbit/s")


if __name__ == "__main__":
    main()
