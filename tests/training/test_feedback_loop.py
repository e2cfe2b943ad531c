"""End-to-end test: retraining on alarms marked as false removes them and preserves recall."""

import json

import numpy as np

from lightanomaly.evaluation.matching import compute_logit
from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle
from lightanomaly.review.feedback.dataset_writer import FeedbackDataset
from lightanomaly.review.library import Library
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import DetectionSettings
from tests.support.models import create_shifted_model
from tests.support.review import normal_worker_priority, scan_library, set_event_verdict  # noqa: F401
from tests.support.scenes import generate_unoccluded_scene
from tools.synthetic.video import write_video

NORMAL_ACTION = "sit_hard"


def render_videos(directory, action, seeds):
    """Write one synthetic video of `action` for each seed, all with the same background."""
    background = generate_unoccluded_scene("empty", 3).render_frame(0)
    directory.mkdir()
    scenes = {seed: generate_unoccluded_scene(action, seed, background=background) for seed in seeds}
    return [
        write_video(directory / f"{'abcdefghijkl'[n]}.mp4", s.render_frame, s.duration_s, 10)
        for n, s in enumerate(scenes.values())
    ]


def count_fall_alarms(videos, model):
    return sum(any(event.kind == "fall" for event in scan_file(video, model).events) for video in videos)


def test_retraining_on_feedback_removes_false_alarms_and_keeps_recall(cli, tmp_path):
    reviewed_videos = render_videos(tmp_path / "night", NORMAL_ACTION, range(12))
    held_out_videos, falls = (
        render_videos(tmp_path / "later", NORMAL_ACTION, range(20, 28)),
        render_videos(tmp_path / "falls", "fall_forward", range(6)),
    )
    # The shipped model was trained on this action, so shift its bias until most of these videos alarm.
    peaks = [
        compute_logit(scan_file(video, load_bundle(DEFAULT_MODEL)).peak_scores["fall"])
        for video in reviewed_videos
    ]
    old = create_shifted_model(tmp_path / "old", fall=max(0.0, -np.quantile(peaks, 0.25)))

    library = Library()
    library.add_paths([tmp_path / "night"], ScanParameters.from_bundle(old, DetectionSettings()))
    scan_library(library)
    for recording in library.recordings:
        for event in library.event_store.list_recording_events(recording):
            set_event_verdict(library, recording, event, "false")
    result = cli(
        "train", FeedbackDataset().path, "--base", old.directory, "--out", tmp_path / "new", "--json"
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["comparison"]["recommended"] == "new"

    new = load_bundle(tmp_path / "new")
    assert count_fall_alarms(held_out_videos, old) >= 4 and count_fall_alarms(held_out_videos, new) <= 1
    assert count_fall_alarms(falls, new) == len(falls)
