"""Measures the live engine's throughput, latency and memory on RTSP cameras, with or without the window.

    xvfb-run -s "-screen 0 1920x1080x24" python -m benchmarks.cameras --cameras 16
    python -m benchmarks.cameras --cameras 64 --scene still --headless
    xvfb-run python -m benchmarks.cameras --cameras 8 --size 1920x1080 --rate 15
    xvfb-run python -m benchmarks.cameras --cameras 16 --duration 3600 --drop-every 60

MediaMTX and the ffmpeg processes that feed it share the machine, and their load is reported separately.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from benchmarks.common import ResultRow, get_cached_path, get_footage_path, print_table, run_ffmpeg
from tests.support.rtsp import RtspPublisher, RtspServer

if TYPE_CHECKING:
    from lightanomaly.live.engine import Engine

PUBLISHER_COUNT = 8
"""Cameras share this many publishers, which start at different moments."""
WARM_UP_S = 12
_TIMER_INTERVAL_MS = 20
BUSY_VIDEO, EMPTY_VIDEO = "avenue/normal/train-10.mp4", "ordinary/normal/people-one-by-one.mp4"


def get_camera_clip(scene: str, size: str, frame_rate_hz: int) -> Path:
    """Return a clip encoded like a camera's stream: constant bit rate, no B-frames, a keyframe every 2 s."""
    width, height = map(int, size.split("x"))
    bits = round(width * height * frame_rate_hz * 0.12)
    freeze_filter = "trim=end_frame=1,tpad=stop=-1:stop_mode=clone," if scene == "still" else ""
    filters = f"{freeze_filter}fps={frame_rate_hz},scale={width}:{height},noise=alls=3:allf=t"
    coding = ("-c:v", "libx264", "-preset", "veryfast", "-b:v", bits, "-g", 2 * frame_rate_hz, "-bf", 0)
    source = get_footage_path(EMPTY_VIDEO if scene == "still" else BUSY_VIDEO)
    return get_cached_path(
        f"camera-{scene}-{size}-{frame_rate_hz}.mp4",
        lambda path: run_ffmpeg("-i", source, "-vf", filters, "-t", 30, *coding, "-pix_fmt", "yuv420p", path),
    )


def measure_decoding_load(clip: Path) -> float:
    """Return the fraction of a core that decoding `clip` in real time takes."""
    import av

    with av.open(clip) as container:
        container.streams.video[0].codec_context.thread_count = 1
        start_time = time.process_time()
        duration_s = max(frame.time for frame in container.decode(video=0))
        return (time.process_time() - start_time) / duration_s


@dataclass(frozen=True, slots=True)
class ResourceSample:
    """Cumulative CPU time, memory and per-camera counters at one time."""

    time_s: float
    cpu_s: float
    servers_cpu_s: float
    memory_mb: float
    """Resident, summed over the program's processes, so that shared libraries count more than once."""
    anonymous_mb: float
    """The part of `memory_mb` that no file backs, which page eviction cannot shrink."""
    camera_stats: dict[str, tuple[int, float, int]]
    """Steps, connected seconds and dropped frames of each camera."""


def take_sample(engine: "Engine") -> ResourceSample:
    """Sample this process, its shards and the test servers."""
    own_process = psutil.Process()
    shards = [psutil.Process(shard.pid) for shard in multiprocessing.active_children()]
    servers = set(own_process.children()) - set(shards)
    cpu_s, servers_s = (
        sum(sum(child.cpu_times()[:2]) for child in group) for group in ([own_process, *shards], servers)
    )
    memory_infos = [child.memory_info() for child in (own_process, *shards)]
    memory_mb = sum(memory.rss for memory in memory_infos) / 2**20
    anonymous_mb = memory_mb - sum(getattr(memory, "shared", 0) for memory in memory_infos) / 2**20
    camera_stats = {
        key: (m.step_count, m.connected_s, m.dropped_count)
        for key, m in engine.get_throughput_stats().items()
    }
    return ResourceSample(
        time.monotonic(),
        cpu_s,
        servers_s + sum(own_process.cpu_times()[2:4]),
        memory_mb,
        anonymous_mb,
        camera_stats,
    )


def collect_samples(
    engine: "Engine", flaky_publisher: RtspPublisher, options: argparse.Namespace
) -> list[ResourceSample]:
    """Sample once per second after the warm-up, stopping `flaky_publisher` for 5 s every `--drop-every` s."""
    time.sleep(WARM_UP_S)
    for stats in engine.get_throughput_stats().values():
        stats.reset_lag_histogram()
    samples = [take_sample(engine)]
    for second in range(1, options.duration + 1):
        time.sleep(max(0.0, samples[0].time_s + second - time.monotonic()))
        samples.append(take_sample(engine))
        if second < options.duration:
            samples[-1].camera_stats.clear()  # Keeping these would dominate the measured memory growth.
        if options.drop_every and second % options.drop_every == 0:
            flaky_publisher.stop()
        elif options.drop_every and second % options.drop_every == 5 < second:
            flaky_publisher.start(wait=False)
    return samples


def run_with_window(run_workload: Callable[["Engine"], None]) -> list[int]:
    """Run `run_workload` on a thread with the window open, and return the event loop's latencies in ms."""
    from PySide6.QtCore import Qt, QTimer
    from PySide6.QtWidgets import QApplication

    from lightanomaly.ui.app import open_window, shut_down_window
    from lightanomaly.ui.theme import apply_theme

    app = QApplication([])
    apply_theme(app)
    window = open_window()
    window.resize(1366, 768)
    window.show()
    worker = threading.Thread(target=run_workload, args=(window.context.local_engine,))
    latencies_ms: Counter[int] = Counter()
    last = counted_from = time.monotonic() + WARM_UP_S

    def record_latency() -> None:
        nonlocal last
        if (now := time.monotonic()) > counted_from:
            latencies_ms[max(0, round((now - last) * 1e3) - _TIMER_INTERVAL_MS)] += 1
            last = now
        if not worker.is_alive():
            app.exit()

    timer = QTimer(interval=_TIMER_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(record_latency)
    worker.start()
    timer.start()
    app.exec()
    timer.stop()
    shut_down_window(window)
    return list(latencies_ms.elements())


def create_growth_row(description: str, sizes_mb: list[float]) -> ResultRow:
    """Compare the memory at the end of the run with that after one sixth of it."""
    early_mb, late_mb = (
        statistics.median(sizes_mb[max(0, end - len(sizes_mb) // 20 - 1) : end])
        for end in (len(sizes_mb) // 6 + 1, len(sizes_mb))
    )
    title = f"{description} at the end; a sixth of the way in"
    return ResultRow(
        title,
        f"{late_mb:.0f} MB",
        f"{early_mb:.0f} MB",
        f"{late_mb / early_mb - 1:+.1%}",
        "under +2% in an hour",
    )


def create_rows(
    engine: "Engine", samples: list[ResourceSample], latencies_ms: list[int], decoding_cores: float
) -> list[ResultRow]:
    """Summarize the samples as result rows."""
    from lightanomaly.inference.bundle import load_bundle

    first, last = samples[0], samples[-1]
    span_s = last.time_s - first.time_s
    stat_deltas = [
        [b - a for a, b in zip(first.camera_stats[k], last.camera_stats[k], strict=True)]
        for k in first.camera_stats
    ]
    min_rate = min(steps / max(duration_s, 1.0) for steps, duration_s, _ in stat_deltas)
    full = 1 / load_bundle(engine.settings.current.model).manifest.input.interval_s
    cores = (last.cpu_s - first.cpu_s) / span_s
    lag_s = max(stats.lag_p95_s for stats in engine.get_throughput_stats().values())
    rows = [
        ResultRow(
            "steps a second, slowest camera", f"{min_rate:.1f}", f"{full:.0f}", f"{min_rate / full:.2f}", "1"
        ),
        ResultRow("frames dropped", f"{sum(gain[2] for gain in stat_deltas):.0f}", target="0"),
        ResultRow("arrival to score, 95%, worst camera", f"{lag_s * 1e3:.0f} ms", target="under 300 ms"),
        ResultRow(
            "cores used; decoding alone",
            f"{cores:.2f}",
            f"{decoding_cores:.2f}",
            f"{cores / decoding_cores:.1f}×",
        ),
        ResultRow(
            "cores used by the test's servers", f"{(last.servers_cpu_s - first.servers_cpu_s) / span_s:.2f}"
        ),
        ResultRow(
            "peak memory", f"{max(entry.memory_mb for entry in samples):.0f} MB", target="under 1 GB at 16"
        ),
        create_growth_row("memory", [entry.memory_mb for entry in samples]),
        create_growth_row("anonymous memory", [entry.anonymous_mb for entry in samples]),
        ResultRow("incidents", str(engine.store.count_incidents())),
    ]
    if latencies_ms:
        late_ms = statistics.quantiles(latencies_ms, n=100)[98]
        rows.append(ResultRow("event loop's delay, 99%", f"{late_ms:.0f} ms", target="under 50 ms"))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--size", default="640x360")
    parser.add_argument("--rate", type=int, default=25)
    parser.add_argument("--scene", choices=("busy", "still"), default="busy", help="still: 1 in 8 is busy")
    parser.add_argument("--headless", action="store_true")
    parser.add_argument("--duration", type=int, default=40, help="seconds, after the warm-up")
    parser.add_argument("--drop-every", type=int, default=0, metavar="S", help="drop a camera this often")
    parser.add_argument("--model", default="")
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    scenes = ["busy"] + [options.scene] * (PUBLISHER_COUNT - 1)
    clips = [get_camera_clip(scene, options.size, options.rate) for scene in scenes][: options.cameras]
    costs = {clip: measure_decoding_load(clip) for clip in set(clips)}
    decoding_cores = sum(costs[clips[number % PUBLISHER_COUNT]] for number in range(options.cameras))

    with tempfile.TemporaryDirectory() as home, RtspServer() as server:
        from lightanomaly.inference.verifier.backbone import get_cache_directory

        # The temporary state directory would otherwise hide the verifier's weights.
        os.environ["LIGHTANOMALY_MODEL_CACHE"] = str(get_cache_directory())
        os.environ["LIGHTANOMALY_HOME"] = home
        from lightanomaly.live.engine import Engine
        from lightanomaly.settings.schema import Camera
        from lightanomaly.settings.store import SettingsStore

        publishers = [server.add_camera(f"feed{number}", clip) for number, clip in enumerate(clips)]
        camera_feeds = [publishers[number % PUBLISHER_COUNT] for number in range(options.cameras)]
        if options.drop_every:
            camera_feeds[-1] = server.add_camera("flaky", camera_feeds[-1].clip)
        cameras = [
            Camera(name=f"Camera {number}", source=feed.url) for number, feed in enumerate(camera_feeds, 1)
        ]
        SettingsStore().update_values(cameras=tuple(cameras), model=options.model)
        results = []

        def run_workload(engine: Engine) -> None:
            results.append((engine, collect_samples(engine, camera_feeds[-1], options)))

        if options.headless:
            with Engine(SettingsStore()) as engine:
                run_workload(engine)
        latencies_ms = [] if options.headless else run_with_window(run_workload)
        title = f"{options.cameras} {options.scene} cameras, {options.size} at {options.rate} fps"
        print_table(
            create_rows(*results[0], latencies_ms, decoding_cores),
            title + (", headless" if options.headless else ""),
        )


if __name__ == "__main__":
    main()
