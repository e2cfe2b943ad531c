"""Measures one verification, the verifier's share of a core for a busy camera, and impact-to-alarm latency.

    python -m benchmarks.verifier --cameras 16 --duration 180

It needs `lightanomaly setup`. For the latency, all cameras show busy footage but two, which loop a fall with
a labeled end. MediaMTX and the ffmpeg processes that feed it share the machine.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Future
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from benchmarks.cameras import PUBLISHER_COUNT, WARM_UP_S, get_camera_clip
from benchmarks.common import ResultRow, get_cached_path, get_footage_path, print_table, run_ffmpeg
from lightanomaly.datasets.loader import read_dataset
from lightanomaly.incidents.dispatcher import EventListener
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.inference.verifier.backbone import Encoder, get_cache_directory
from lightanomaly.inference.verifier.crops import CROP_SPECS
from lightanomaly.inference.verifier.jobs import InlineJobRunner
from lightanomaly.inference.verifier.weights import is_installed
from lightanomaly.live.engine import Engine
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.settings.store import SettingsStore
from lightanomaly.video.file.source import FileSource
from tests.support.rtsp import RtspServer

FALL_VIDEO = "urfall/fall/fall-01.mp4"
FALL_CAMERA_COUNT = 2
"""The first camera and the last, so that one runs in the engine and one in a shard."""
BUSY_DATASETS = ("avenue", "ordinary")
_FALL_CLIP_DURATION_S = 17
"""Longer than the time in which a fall at the same location counts as a repeat."""


def measure_verifications() -> list[ResultRow]:
    """Return the median CPU time of each kind's backbone."""
    rows = []
    for kind, spec in CROP_SPECS.items():
        shape = spec.backbone.frame_count, spec.backbone.side_px, spec.backbone.side_px, 3
        crops, durations_s = np.random.default_rng(0).integers(0, 256, shape, np.uint8), []
        for _ in range(6):
            start_time = time.process_time()
            Encoder(spec.backbone).embed_crops(crops)
            durations_s.append(time.process_time() - start_time)
        median_s = statistics.median(durations_s[1:])
        rows.append(ResultRow(f"one verification, {kind}", f"{median_s:.2f} s", target="under 0.5 s"))
    return rows


class TimedJobRunner(InlineJobRunner):
    """Counts its jobs and their CPU time."""

    job_count, cpu_s = 0, 0.0

    def submit_job(self, *arguments: object) -> Future:
        start_time = time.process_time()
        future = super().submit_job(*arguments)
        self.job_count, self.cpu_s = self.job_count + 1, self.cpu_s + time.process_time() - start_time
        return future


def measure_core_share(max_footage_s: float) -> list[ResultRow]:
    """Return the verifier's CPU time for each second of everyday footage, by dataset."""
    bundle, rows = load_bundle(), []
    for name in BUSY_DATASETS:
        runner, footage_s = TimedJobRunner(), 0.0
        for path in sorted(get_footage_path(f"{name}/normal").glob("*.mp4")):
            if footage_s >= max_footage_s:
                break
            pipeline = Pipeline(bundle, DetectionSettings(), job_runner=runner)
            with FileSource(path, interval_s=bundle.manifest.input.interval_s) as source:
                end_s = min(source.duration_s, max_footage_s - footage_s)
                for frame in source.read_frames(0, end_s):
                    pipeline.process_frame(frame)
            footage_s += end_s
        description = f"share of a core, {name}: {runner.job_count} jobs in {footage_s:.0f} s"
        rows.append(ResultRow(description, f"{runner.cpu_s / footage_s:.1%}", target="under 2%"))
    return rows


def get_fall_clip() -> tuple[Path, float]:
    """Return a camera-like clip of one fall, and the time from its impact to its event's start."""
    source = get_footage_path(FALL_VIDEO)
    filters = "tpad=stop=-1:stop_mode=clone,fps=25,scale=-2:360,noise=alls=3:allf=t"
    coding = ("-c:v", "libx264", "-preset", "veryfast", "-g", 50, "-bf", 0, "-pix_fmt", "yuv420p", "-an")
    clip = get_cached_path(
        "camera-fall.mp4",
        lambda path: run_ffmpeg("-i", source, "-vf", filters, "-t", _FALL_CLIP_DURATION_S, *coding, path),
    )
    label = next(item for item in read_dataset([source.parents[1]]).clips if item.path.samefile(source))
    event = next(event for event in scan_file(clip, load_bundle()).events if event.kind == "fall")
    return clip, event.start_s - label.intervals[0][1]


class LatencyListener(EventListener):
    """Records how long after its event's frame each alarm is announced."""

    def __init__(self) -> None:
        self.delays_s: list[float] = []
        self.counts: Counter[str] = Counter()

    def on_incident_changed(self, change: str, incident, snapshot: bytes | None) -> None:
        if change == "raised" and incident.kind == "fall" and incident.camera_name.startswith("Fall"):
            self.delays_s.append(time.time() - incident.at.timestamp())
        elif change == "raised" and incident.camera_name.startswith("Busy"):
            self.counts["alarms on the busy cameras"] += 1

    def on_fault_changed(self, fault, active: bool) -> None:
        self.counts["verifier faults"] += active and fault.kind == "model"


def measure_latency(camera_count: int, duration_s: float) -> list[ResultRow]:
    """Return the time from the labeled end of a fall to its alarm."""
    fall_clip, start_offset_s = get_fall_clip()
    busy_clip, busy_count = get_camera_clip("busy", "640x360", 25), camera_count - FALL_CAMERA_COUNT
    with tempfile.TemporaryDirectory() as home, RtspServer() as server:
        os.environ["LIGHTANOMALY_HOME"] = home
        first_feed = server.add_camera("fall0", fall_clip)
        publishers = [
            server.add_camera(f"busy{index}", busy_clip) for index in range(min(busy_count, PUBLISHER_COUNT))
        ]
        cameras = (
            Camera(name="Fall 1", source=first_feed.url),
            *(
                Camera(name=f"Busy {index}", source=publishers[index % len(publishers)].url)
                for index in range(busy_count)
            ),
            Camera(name="Fall 2", source=server.add_camera("fall1", fall_clip).url),
        )
        SettingsStore().update_values(cameras=cameras)
        with Engine(SettingsStore()) as engine:
            time.sleep(WARM_UP_S)
            engine.add_listener(listener := LatencyListener())
            time.sleep(duration_s)
            latencies_s = np.add(listener.delays_s, start_offset_s)
    expected_count = FALL_CAMERA_COUNT * duration_s / _FALL_CLIP_DURATION_S
    rows = [ResultRow("falls alarmed; shown", str(len(latencies_s)), f"about {expected_count:.0f}")]
    rows.append(ResultRow("impact to the first stage's peak, in video time", f"{start_offset_s:.1f} s"))
    for percent, target in ((50, "under 2 s"), (95, "under 4 s")) if len(latencies_s) else ():
        latency_s = np.percentile(latencies_s, percent)
        rows.append(ResultRow(f"impact to alarm, {percent}%", f"{latency_s:.1f} s", target=target))
    names = ("alarms on the busy cameras", "verifier faults")
    return rows + [ResultRow(name, str(listener.counts[name]), target="0") for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cameras", type=int, default=16, help=f"at least {FALL_CAMERA_COUNT}")
    parser.add_argument("--duration", type=float, default=180, help="seconds, after the warm-up")
    parser.add_argument("--footage", type=float, default=600, help="seconds of each dataset, for the share")
    options = parser.parse_args()
    # The temporary state directory would otherwise hide the weights.
    os.environ["LIGHTANOMALY_MODEL_CACHE"] = str(get_cache_directory())
    if not is_installed():
        sys.exit("This benchmark needs `lightanomaly setup`")
    rows = measure_verifications() + measure_core_share(options.footage)
    print_table(
        rows + measure_latency(options.cameras, options.duration), f"Verifier, {options.cameras} cameras"
    )


if __name__ == "__main__":
    main()
