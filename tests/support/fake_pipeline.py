"""A deterministic replacement for the detection pipeline.

The `fake_pipeline` fixture installs it in the engine. The brightness of a marker in the top left corner is
the fall score, and a white marker in the top right corner means that the person stays down.
"""

import json
import os
import sys
import time

import pytest

from lightanomaly.incidents.clip_recorder import ClipRecorder
from lightanomaly.inference.bundle import InputParameters, Manifest, seal_bundle
from lightanomaly.inference.pipeline import PipelineResult, get_thresholds
from lightanomaly.live.analysis import stream_processor
from lightanomaly.settings import paths
from lightanomaly.settings.store import SettingsStore
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import Debouncer
from lightanomaly.vision.kinds import SENSITIVITIES
from tests.support.rtsp import EMPTY_ROOM_FILTER, make_clip

THRESHOLDS = dict(zip(SENSITIVITIES, (0.95, 0.8, 0.6, 0.4, 0.2), strict=True))


class FakePipeline:
    """Derives scores from the markers drawn by `create_marker_clip`."""

    step_duration_s = 0.0
    """Simulated processing time per frame."""

    pending_job_count = 0

    def __init__(self, bundle, detection_settings, motion_baseline, job_runner):
        self.bundle = bundle
        self.baseline = motion_baseline
        self._debouncer = Debouncer({})
        self._gray, self._time_s = None, 0.0
        self.apply_settings(detection_settings)

    def apply_settings(self, detection_settings):
        """Update the thresholds."""
        self._debouncer.thresholds = get_thresholds(self.bundle, detection_settings)

    def process_frame(self, frame):
        """Score the markers of one frame."""
        time.sleep(self.step_duration_s)
        changes = self._debouncer.flush_events() if frame.time_s < self._time_s else []
        self._gray, self._time_s = frame.to_gray(160), frame.time_s
        score, down = (self._gray[2:6, x].mean() / 255 for x in (slice(2, 6), slice(-6, -2)))
        record = TrackScores(
            frame.time_s, 1, (0.1, 0.2, 0.3, 0.9), {"fall": float(score)}, 20.0 * (down > 0.9)
        )
        changes += self._debouncer.push_records(frame.time_s, [record])
        return PipelineResult(frame.time_s, True, (record,), tuple(changes), float(score > 0.1))

    def flush_events(self, should_verify=True):
        """End all open events."""
        return PipelineResult(self._time_s, False, (), tuple(self._debouncer.flush_events()), 0.0)

    def get_input_preview(self):
        """Return the last frame in place of an SG3I image, and no patch."""
        return (None if self._gray is None else self._gray[..., None].repeat(3, 2)), None


def create_marker_clip(path, alarms=(), down=(), level=1.0, background_filter=EMPTY_ROOM_FILTER, **options):
    """Write a clip marked during the intervals `alarms` and `down`, in seconds. `level` is the score."""

    def build_marker_filter(x, color, intervals):
        enable_expression = "+".join(f"between(t,{start},{end})" for start, end in intervals) or "0"
        return f"drawbox=x={x}:y=0:w=iw/12:h=iw/12:c={color}:t=fill:enable='{enable_expression}'"

    gray = "0x" + f"{round(level * 255):02x}" * 3
    right = "iw-iw/12"
    marker_filters = [build_marker_filter(x, "black", [(0, 1e6)]) for x in (0, right)]
    marker_filters += [build_marker_filter(0, gray, alarms), build_marker_filter(right, "white", down)]
    return make_clip(path, ",".join([background_filter, *marker_filters]), **options)


def create_fake_model(name="fake", interval_s=0.1):
    """Create a bundle with one kind and no weights."""
    directory = paths.get_user_models_directory() / name
    directory.mkdir(parents=True, exist_ok=True)
    manifest = Manifest(
        name=name,
        architecture="lightanomalynet",
        kinds=("fall",),
        input=InputParameters(interval_s=interval_s, frame_side=160, patch_side=16, window_s=1),
        thresholds={sensitivity: {"fall": threshold} for sensitivity, threshold in THRESHOLDS.items()},
    )
    return seal_bundle(directory, manifest)


@pytest.fixture
def fake_pipeline(home, monkeypatch):
    """Install `FakePipeline` and its model for engines in this process."""
    monkeypatch.setattr(stream_processor, "Pipeline", FakePipeline)
    SettingsStore().update_values(model=create_fake_model().manifest.name)
    return FakePipeline


def override_post_event(after_s, set_attribute=setattr):
    """End this process's clips `after_s` after their alarm, whatever the settings say."""
    apply_settings = ClipRecorder.apply_settings

    def apply_overridden_settings(self, settings, *arguments):
        apply_settings(self, settings.model_copy(update={"after_s": after_s}), *arguments)

    set_attribute(ClipRecorder, "apply_settings", apply_overridden_settings)


def run_fake_shard_worker(pipe):
    """Run a shard with the fake pipeline and a short post-event recording."""
    from lightanomaly.live.shards.worker import run_shard_worker

    stream_processor.Pipeline = FakePipeline
    override_post_event(3.0)
    run_shard_worker(pipe)


def _run_command():
    """Run the command line with the fake pipeline and a short post-event recording.

    With --forking, each line on standard input runs the command in a fork, which avoids repeating the
    imports.
    """
    from lightanomaly.cli import main, monitor, monitor_output  # noqa: F401
    from lightanomaly.live import engine  # noqa: F401

    stream_processor.Pipeline = FakePipeline
    override_post_event(0.3)
    if sys.argv[1] != "--forking":
        return main()
    del sys.argv[1]
    for _ in sys.stdin:
        if not (child := os.fork()):
            print(json.dumps({"type": "started", "pid": os.getpid()}), flush=True)
            return main()
        print(json.dumps({"type": "ended", "signal": os.WTERMSIG(os.waitpid(child, 0)[1])}), flush=True)


if __name__ == "__main__":
    _run_command()
