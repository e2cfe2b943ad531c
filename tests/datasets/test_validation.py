"""Tests of dataset validation."""

import shutil

import numpy as np
import pytest

from lightanomaly.datasets.validation import validate_dataset
from tests.support.scenes import generate_unoccluded_scene, get_labeled_dataset, get_synthetic_clip
from tools.synthetic.video import write_video


@pytest.fixture
def dataset_directory(tmp_path):
    return shutil.copytree(get_labeled_dataset(), tmp_path / "footage")


def get_issue_severities(report):
    return {issue.code: issue.severity for issue in report.issues}


def test_valid_dataset_has_counts_samples_and_no_issues(dataset_directory):
    report = validate_dataset([dataset_directory], from_scratch=True)
    assert report.is_ready and not report.issues
    assert [(c.label, c.clip_count, c.group_count) for c in report.class_summaries] == [
        ("normal", 6, 3),
        ("fall", 6, 3),
    ]
    assert all(0.3 < summary.minutes < 1.5 for summary in report.class_summaries)
    samples = report.sample_sg3is("fall")
    assert len(samples) == 3 and all(np.ptp(sg3i, axis=2).max() > 30 for _, sg3i in samples)


def test_unreadable_video_is_reported_and_skipped(dataset_directory):
    (dataset_directory / "fall/broken.mp4").write_text("not a video")
    report = validate_dataset([dataset_directory])
    assert get_issue_severities(report) == {"unreadable": "warning"} and "broken.mp4" in str(report.issues[0])
    assert len(report.clips) == 12


def test_class_without_readable_video_is_an_error(dataset_directory):
    for video in (dataset_directory / "fall").iterdir():
        video.write_bytes(b"")
    assert get_issue_severities(validate_dataset([dataset_directory]))["class_lost"] == "error"


def test_clip_duplicated_across_classes_is_excluded(dataset_directory):
    shutil.copy(dataset_directory / "fall/fall-00.mp4", dataset_directory / "normal/other name.mp4")
    shutil.copy(dataset_directory / "fall/fall-01.mp4", dataset_directory / "fall/again.mp4")
    report = validate_dataset([dataset_directory])
    assert get_issue_severities(report) == {"two_classes": "warning", "copies": "warning"}
    assert sorted(c.path.stem for c in report.clips if c.is_event) == [f"fall-0{n}" for n in range(1, 6)]
    assert sum(not clip.is_event for clip in report.clips) == 6


def test_normal_only_dataset_allows_fine_tuning_but_not_training_from_scratch(dataset_directory):
    assert validate_dataset([dataset_directory / "normal"]).is_ready
    assert get_issue_severities(validate_dataset([dataset_directory / "normal"], from_scratch=True)) == {
        "no_events": "error",
    }


def test_small_class_raises_warning(dataset_directory):
    (dataset_directory / "climbing").mkdir()
    shutil.copy(get_synthetic_clip("suspicious").path, dataset_directory / "climbing")
    assert get_issue_severities(validate_dataset([dataset_directory])) == {
        "tiny_class": "warning",
        "one_group": "warning",
    }


def test_long_event_video_requires_intervals_or_policy(dataset_directory):
    write_video(dataset_directory / "fall/night.mp4", lambda t: np.full((48, 64, 3), t, np.uint8), 40, 2)
    assert get_issue_severities(validate_dataset([dataset_directory])) == {"long_event": "question"}
    assert len(validate_dataset([dataset_directory], long_event_policy="whole").clips) == 13
    assert len(validate_dataset([dataset_directory], long_event_policy="skip").clips) == 12
    labels_csv = (dataset_directory / "labels.csv").read_text()
    (dataset_directory / "labels.csv").write_text(labels_csv + "fall/night.mp4,fall,0:20,0:22,\n")
    assert not validate_dataset([dataset_directory]).issues
    (dataset_directory / "labels.csv").write_text(labels_csv + "fall/night.mp4,fall,00:20:00,00:22:00,\n")
    assert get_issue_severities(validate_dataset([dataset_directory])) == {"late_span": "error"}


def test_clips_cut_from_one_recording_share_a_group(tmp_path):
    (tmp_path / "normal").mkdir()
    walk_clip, other = generate_unoccluded_scene("walk"), generate_unoccluded_scene("walk", 1)
    for number, (scene, start) in enumerate([(walk_clip, 1), (walk_clip, 2), (walk_clip, 3), (other, 1)]):
        write_video(
            tmp_path / f"normal/v{number}.mp4",
            lambda t, s=scene, start_s=start: s.render_frame(start_s + t),
            1,
            30,
        )
    groups = [clip.group for clip in validate_dataset([tmp_path]).clips]
    assert groups[0] == groups[1] == groups[2] != groups[3]
