"""Measures Review: seek latency, timeline and incident list responsiveness, and the memory of a long scan."""

import argparse
import contextlib
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.common import (
    ResultRow,
    get_cached_path,
    get_footage_path,
    print_table,
    run_ffmpeg,
    run_process,
)
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import PipelineResult
from lightanomaly.review.library import Library
from lightanomaly.review.player import RecordingPlayer
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.scanner import BackgroundScanner
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import Recording, Segment, group_into_recordings
from lightanomaly.vision.detections import TrackScores

DAY_S = 86_400


def get_looped_video(name: str, size: str, minutes: float, *encoding: object) -> Path:
    """Return a video that repeats 10 s of a moving person, with a keyframe every 2 s."""

    def write_segment(path: Path) -> None:
        source = ("-i", get_footage_path("le2i/normal/coffee-room-66.mp4"), "-t", 10, "-r", 25)
        image = ("-vf", f"scale={size},noise=alls=4:allf=t", "-c:v", "libx264", "-preset", "veryfast")
        run_ffmpeg(*source, *image, "-g", 50, "-sc_threshold", 0, *encoding, path)

    first = get_cached_path(f"review-{name}.mp4", write_segment)
    return get_cached_path(
        f"review-{name}-{minutes:g}min.mp4",
        lambda path: run_ffmpeg("-stream_loop", round(minutes * 6) - 1, "-i", first, "-c", "copy", path),
    )


def measure_ms(action: Callable[[], object]) -> float:
    """Return the wall time of `action` in ms."""
    start_time = time.perf_counter()
    action()
    return (time.perf_counter() - start_time) * 1000


def create_latency_row(
    description: str,
    times_ms: list[float],
    limit_ms: int,
    percentile: int = 95,
    baseline: list[float] | None = None,
) -> ResultRow:
    """Summarize `times_ms` at `percentile`, optionally against OpenCV's times in `baseline`."""
    measured = float(np.percentile(times_ms, percentile))
    statistic_label = "at worst" if percentile == 100 else f"at {percentile}%"
    text = f"{measured:.0f} ms {statistic_label}, median {np.median(times_ms):.0f}"
    if baseline is None:
        return ResultRow(description, text, target=f"under {limit_ms} ms")
    baseline_ms = float(np.percentile(baseline, percentile))
    return ResultRow(
        description,
        text,
        f"{baseline_ms:.0f} ms (OpenCV)",
        f"{baseline_ms / measured:.1f}× faster",
        f"under {limit_ms} ms",
    )


def measure_seeking(seek_count: int) -> list[ResultRow]:
    """Measure the time from a seek request until the frame and its SG3I are ready to paint."""
    rows = []
    for name, title, frames in (("1080p", "B-frames", 3), ("1080p-no-b", "no B-frames", 0)):
        video = get_looped_video(name, "1920:1080", 2, "-b:v", "4M", "-bf", frames)
        player, capture = (
            RecordingPlayer(group_into_recordings([probe_video(video)])[0]),
            cv2.VideoCapture(str(video)),
        )

        def seek_player(time_s: float, player: RecordingPlayer = player) -> None:
            previous_frame = player.displayed_frame
            player.controller.seek(time_s)
            while player.displayed_frame is previous_frame:
                time.sleep(0.002)

        def seek_opencv(time_s: float, capture: cv2.VideoCapture = capture) -> None:
            capture.set(cv2.CAP_PROP_POS_MSEC, time_s * 1000)
            capture.read()

        seek_player(0)
        targets = np.random.default_rng(0).uniform(0, 119, seek_count).tolist()
        player_times_ms = [measure_ms(partial(seek_player, target)) for target in targets]
        opencv_times_ms = [measure_ms(partial(seek_opencv, target)) for target in targets]
        player.close()
        rows.append(
            create_latency_row(
                f"seek in 1080p, 4 Mbit/s, {title}", player_times_ms, 250, baseline=opencv_times_ms
            )
        )
    return rows


def create_busy_day(parameters: ScanParameters) -> RecordingViewModel:
    """Return a 24-hour recording with two people always in view, 5 steps per second and 500 events."""

    video, generator = probe_video(get_looped_video("360p", "640:360", 5)), np.random.default_rng(0)
    segments = [Segment(video, start, 1.8e9 + start, start > 0) for start in range(0, DAY_S, 300)]
    single_step_table = ScoreTable.from_steps(
        [PipelineResult(0, True, (TrackScores(0, 1, (0.2, 0.2, 0.4, 0.9), {}),), (), 0)]
    )
    steps, records = (
        np.repeat(single_step_table.steps, 5 * DAY_S),
        np.repeat(single_step_table.records, 10 * DAY_S),
    )
    steps["time"], steps["motion"] = np.arange(len(steps)) / 5, generator.random(len(steps)) ** 8 / 5
    records["time"], records["track"] = np.repeat(steps["time"], 2), np.arange(len(records)) % 2
    kinds = {
        kind: generator.random(len(records)) * level / 2
        for kind, level in parameters.levels["highest"].items()
    }
    for number, start in enumerate(generator.integers(0, len(records), 500)):
        list(kinds.values())[number % len(kinds)][start : start + 20] = 1
    return RecordingViewModel(
        Recording("Hall", tuple(segments)), parameters, ScoreTable(steps, records, kinds)
    )


def measure_window(incident_count: int) -> list[ResultRow]:
    """Measure the incident list with `incident_count` incidents, and a 24-hour timeline."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtWidgets import QApplication

    from lightanomaly.incidents.models import Incident, get_utc_now
    from lightanomaly.incidents.store import IncidentStore
    from lightanomaly.ui.app import open_window, shut_down_window
    from lightanomaly.ui.review.service import get_review_service
    from lightanomaly.ui.review.timeline import Timeline
    from lightanomaly.ui.theme import apply_theme

    now, random_choice = get_utc_now(), random.Random(0).choice
    model = Incident(camera_id="", camera_name="", kind="", score=0.9, acknowledged_at=now, locked=True)
    torch_network = (
        {"id": f"i{n}", "camera_id": f"c{n % 16}", "camera_name": f"Camera {n % 16}"}
        | {
            "kind": random_choice(("fall", "violence", "running")),
            "verdict": random_choice((None,) * 8 + ("real", "false")),
        }
        | {"at": now - timedelta(seconds=20 * (incident_count - n))}
        for n in range(incident_count)
    )
    IncidentStore().save_incidents((model.model_copy(update=fields), None) for fields in torch_network)
    apply_theme(app := QApplication([]))
    window = open_window()
    window.resize(1366, 700)
    window.show()
    service = get_review_service(window.context)
    service.feedback_sync.sync_all().result()

    def wait_until(condition: Callable[[], object]) -> None:
        while not condition():
            app.processEvents()
            time.sleep(0.001)

    def wait_for_list(change: Callable[[], object]) -> None:
        """Apply `change`, and wait until the first page and the count are painted."""
        change()
        page = window.pages.get_page("Incidents")
        previous_items = page.list_view.items
        wait_until(lambda: page.list_view.items is not previous_items)
        page.repaint()

    open_ms = measure_ms(partial(wait_for_list, partial(window.pages.show_page, "Incidents")))
    page = window.pages.get_page("Incidents")
    wait_until(lambda: not page.is_loading)
    combo_boxes = page.camera_filter, page.kind_filter, page.verdict_filter, page.time_filter
    filters = [
        measure_ms(partial(wait_for_list, partial(box.setCurrentIndex, index)))
        for box, index in chain(
            ((box, index) for box in combo_boxes for index in (1, 2, 0)),
            ((box, 2) for box in combo_boxes),
        )
    ]
    window.pages.show_page("Live")

    view = create_busy_day(ScanParameters.from_bundle(load_bundle(), DetectionSettings()))
    timeline = Timeline(service.thumbnails)
    timeline.resize(1000, timeline.height())
    timeline.set_view_model(view)
    timeline.show()
    wait_until(lambda: timeline.windowHandle().isExposed())

    def redraw_timeline(move: Callable[[], object]) -> None:
        move()
        timeline.repaint()

    zooms = [partial(timeline.zoom_by, factor, DAY_S / 3) for factor in [1.3] * 36 + [1 / 1.3] * 35]
    moves = [*zooms, *(partial(timeline.pan_by, 200 * (-1) ** (n // 10)) for n in range(40))]
    redraws = [measure_ms(partial(redraw_timeline, move)) for move in moves]
    steps = [
        measure_ms(
            partial(
                redraw_timeline,
                lambda step=step: timeline.set_view_model(
                    replace(view, parameters=view.parameters.with_sensitivity(step))
                ),
            )
        )
        for step in ("low", "high", "normal")
    ]
    timeline.close()
    shut_down_window(window)
    return [
        create_latency_row("pan or zoom a 24-hour timeline", redraws, 30),
        ResultRow("new sensitivity on it, 500 events", f"{max(steps):.0f} ms at worst"),
        ResultRow(
            f"open the list of {incident_count:,} incidents", f"{open_ms:.0f} ms", target="under 200 ms"
        ),
        create_latency_row("filter it", filters, 200, percentile=100),
    ]


def print_scan_memory(video: Path) -> None:
    """Scan `video`, and print the summed peak memory of this process and its workers in MB."""
    library, own_process = Library(), psutil.Process()
    library.add_paths([video], ScanParameters.from_bundle(load_bundle(), DetectionSettings()))
    scanner, peaks = BackgroundScanner(library, load_bundle), dict[int, int]()
    scanner.start()
    while not scanner.is_idle:
        for process in (own_process, *own_process.children()):
            with contextlib.suppress(psutil.Error):
                peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)
        time.sleep(0.1)
    scanner.stop()
    if library.get_status(library.files[video]).state != "done":
        sys.exit(f"The scan did not finish: {scanner.error_message}")
    print(sum(peaks.values()) / 2**20)


def measure_memory(minutes: float) -> list[ResultRow]:
    """Compare the memory of two scans of continuous motion, one ten times as long as the other."""
    videos = (get_looped_video("180p", "320:180", length, "-r", 10) for length in (minutes, 10 * minutes))
    short_mb, long_mb = (
        float(run_process(sys.executable, "-m", "benchmarks.review", "--scan", v).output) for v in videos
    )
    description = f"memory for a scan of {10 * minutes:g} minutes"
    return [
        ResultRow(
            description,
            f"{long_mb:.0f} MB",
            f"{short_mb:.0f} MB for {minutes:g}",
            f"{long_mb / short_mb - 1:+.1%}",
            "within 10%",
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("seek", "window", "memory"))
    parser.add_argument("--seeks", type=int, default=40)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument(
        "--minutes", type=float, default=6, help="of the shorter scan; over 5, so that it is split"
    )
    parser.add_argument("--scan", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["LIGHTANOMALY_HOME"] = home
        if options.scan:
            return print_scan_memory(options.scan)
        parts = {
            "seek": partial(measure_seeking, options.seeks),
            "window": partial(measure_window, options.incidents),
            "memory": partial(measure_memory, options.minutes),
        }
        print_table(
            [r for name, part in parts.items() if options.only in (None, name) for r in part()], "Review"
        )


if __name__ == "__main__":
    main()
