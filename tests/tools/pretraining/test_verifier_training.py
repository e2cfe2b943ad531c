"""The split, labels, fit and calibration behind the shipped verifier heads."""

from pathlib import Path

import numpy as np
import pytest

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import load_bundle
from tools.pretraining.verifier.__main__ import train_head
from tools.pretraining.verifier.examples import Examples, get_label, load_examples
from tools.pretraining.verifier.extraction import extract_video
from tools.pretraining.verifier.sources import TrainingVideo, list_training_videos
from tools.pretraining.verifier.split import TEST_GROUPS, is_test_clip


def test_no_test_group_is_trained_on_under_any_dataset_name(shared):
    clips = load_clips([shared / "footage"])
    test_groups = {clip.group for clip in clips if is_test_clip(clip)}
    assert test_groups == {group for groups in TEST_GROUPS.values() for group in groups}
    videos = list_training_videos(clips, scene_count=0)
    # Hockey numbers its blocks as AIRTLab does.
    assert not test_groups & {video.clip.group for video in videos if video.clip.dataset_name != "hockey"}


@pytest.mark.parametrize(
    ("time_s", "expected"), [(2, False), (4.2, None), (5.5, True), (7, True), (20, None)]
)
def test_peak_is_labeled_by_its_time_around_a_fall(time_s, expected):
    clip = LabeledClip(Path("a.mp4"), "fall", ((5.0, 6.0),))
    assert get_label(clip, "fall", time_s) is expected
    assert get_label(clip, "violence", time_s) is False


def test_augmented_fall_is_extracted_as_a_positive(shared, verifier_weights, tmp_path):
    video = TrainingVideo(LabeledClip(shared / "footage/urfall/fall/fall-01.mp4", "fall", ((2.73, 3.73),)), 1)
    extract_video(load_bundle(), tmp_path, video)
    examples = load_examples(tmp_path, [video], "fall")
    assert examples.is_positive.any()
    assert np.linalg.norm(examples.embeddings, axis=1) == pytest.approx(1, abs=1e-4)


def test_calibrated_head_separates_new_candidates_at_logit_zero():
    rng = np.random.default_rng(0)
    classes = [("airtlab", "violence"), ("airtlab", "normal"), ("scenes", "normal")] * 100
    videos = [
        TrainingVideo(LabeledClip(Path(f"{index}.mp4"), label, (), str(index), Path(dataset)))
        for index, (dataset, label) in enumerate(classes)
    ]
    is_positive = np.array([label == "violence" for _, label in classes])
    embeddings, new_embeddings = rng.normal(size=(2, 300, 16)) + is_positive[:, None]
    scores = np.full(300, 0.3)
    examples = Examples(
        "violence", videos, np.full(300, 60.0), np.arange(300), embeddings, scores, is_positive
    )
    head, counts = train_head(examples, load_bundle().manifest)
    assert ((head.compute_logits(new_embeddings, scores) > 0) == is_positive).mean() > 0.9
    assert counts["normal"]["everyday_alarms"] == 0
    assert counts["normal"]["lookalike_alarms"] <= 5
    assert counts["lowest"]["events_caught"] < counts["highest"]["events_caught"]
