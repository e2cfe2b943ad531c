"""Measures the rule-based kinds on public footage, tracking people with models that hold out each scene.

Usage: python -m benchmarks.site_kinds --folds DIRECTORY
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import ResultRow, get_cached_path, get_footage_path, print_table
from lightanomaly.datasets.clip import NORMAL, LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.evaluation.matching import ClipPredictions
from lightanomaly.evaluation.prediction import predict_clip
from lightanomaly.inference.bundle import Bundle, load_bundle
from lightanomaly.scan.motion_baseline import fit_motion_baseline
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.intervals import contains_time
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.events import find_events
from lightanomaly.vision.kinds import RULE_THRESHOLDS
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from tools.pretraining.folds import get_fold
from tools.synthetic import generate_scene
from tools.synthetic.video import write_video

BundleSelector = Callable[[LabeledClip], Bundle]
_STEP_S, _MAX_TIME_DIFFERENCE_S = 0.2, 0.5
_SYNTHETIC_SEEDS = range(2**41, 2**41 + 40)
"""Disjoint from the seeds of training and of the tests."""
_CAMERAS = (("umn", "scene-2", 4), ("ordinary", "walkway", 8), ("le2i", "home", 11))
"""The dataset, the group, and the number of its normal clips that fit the baseline."""
_CLIPS_WITHOUT_PEOPLE = (
    "brightness-change",
    "car-park",
    "highway",
    "sbi-foliage",
    "sbi-highwayii",
    "sbi-snellen",
    "traffic",
)


def _count_alarms(predictions: ClipPredictions, kind: str) -> int:
    return len(find_events(predictions.records, {kind: RULE_THRESHOLDS["normal"]}))


def _format_alarm_count(predictions: Sequence[ClipPredictions], kind: str, list_alarmed: bool) -> str:
    """Format how many clips alarmed. List those that did if `list_alarmed`, and else those that did not."""
    alarm_flags = [bool(_count_alarms(item, kind)) for item in predictions]
    clip_names = [
        item.clip.path.stem
        for item, has_alarm in zip(predictions, alarm_flags, strict=True)
        if has_alarm == list_alarmed
    ]
    names = f" ({'' if list_alarmed else 'not '}{', '.join(clip_names)})" if clip_names else ""
    return f"{sum(alarm_flags)} of {len(predictions)}{names}"


def measure_running(select_bundle: BundleSelector) -> Iterator[ResultRow]:
    """Yield the `running` alarms on the UMN and gait clips."""
    settings = DetectionSettings(kinds=("running",))
    clips = load_clips([get_footage_path("umn"), get_footage_path("gaits")])
    predictions = [predict_clip(clip, select_bundle(clip), settings) for clip in clips]
    for dataset_name, group in sorted({(clip.dataset_name, clip.group) for clip in clips}):
        for is_run, description, target in ((True, "runs", "all"), (False, "other clips", "none")):
            group_predictions = [
                s for s in predictions if s.clip.group == group and s.clip.is_event == is_run
            ]
            yield ResultRow(
                f"running, {dataset_name} {group}: {description} that alarm",
                _format_alarm_count(group_predictions, "running", not is_run),
                target=target,
            )


def _get_synthetic_clip(action: str, seed: int) -> LabeledClip:
    def write_file(path: Path) -> None:
        scene = generate_scene(seed, action, (640, 360), bystanders=0, figure=0.15 + seed % 4 / 10)
        write_video(path, scene.render_frame, scene.duration_s, 15)

    path = get_cached_path(f"{action}-{seed}.mp4", write_file)
    return LabeledClip(
        path, "running" if action == "run" else NORMAL, group="drawn", dataset_directory=Path("drawn")
    )


def measure_running_on_other_datasets(select_bundle: BundleSelector) -> Iterator[ResultRow]:
    """Yield the `running` alarms on synthetic runs and walks, and on fall datasets (no one runs)."""
    settings = DetectionSettings(kinds=("running",))
    clip_sets = {
        f"drawn {action}s": [_get_synthetic_clip(action, seed) for seed in _SYNTHETIC_SEEDS]
        for action in ("run", "walk")
    }
    clip_sets["falls and life at home"] = load_clips(
        [get_footage_path(name) for name in ("urfall", "le2i", "gmdcsa24")]
    )
    for name, clips in clip_sets.items():
        alarm_count = sum(
            bool(_count_alarms(predict_clip(clip, select_bundle(clip), settings), "running"))
            for clip in clips
        )
        yield ResultRow(f"running, {name}: clips that alarm", f"{alarm_count} of {len(clips)}")


def _compute_frame_scores(predictions: ClipPredictions) -> tuple[list[float], list[bool], list[float]]:
    """Return each frame's time, label and displayed score, without smoothing or rescaling."""
    with FileSource(predictions.clip.path) as source:
        frames = np.arange(round(source.duration_s * source.frame_rate)) / source.frame_rate
    times = np.array([record.time for record in predictions.records])
    values = np.array([record.scores.get("unusual", 0.0) for record in predictions.records])
    step_maxima = [
        values[(times <= t + 1e-6) & (times > t - _STEP_S + 1e-6)].max(initial=0.0) for t in frames
    ]
    return frames.tolist(), [contains_time(predictions.clip.intervals, time) for time in frames], step_maxima


def _score_unusual(clip: LabeledClip, bundle: Bundle, baseline: MotionBaseline) -> ClipPredictions:
    return predict_clip(
        clip, bundle, DetectionSettings(kinds=("unusual",)), MotionBaseline(baseline.to_arrays())
    )


def measure_avenue(select_bundle: BundleSelector) -> Iterator[ResultRow]:
    """Yield the frame-level AUC of `unusual` on Avenue, with a baseline fitted to its normal clips."""
    clips = load_clips([get_footage_path("avenue")])
    bundle = select_bundle(clips[0])
    baseline = fit_motion_baseline(
        [clip.path for clip in clips if not clip.is_event], bundle, must_complete=False
    )
    predictions = [_score_unusual(clip, bundle, baseline) for clip in clips if clip.is_event]
    times, labels, scores = (
        np.concatenate(part) for part in zip(*map(_compute_frame_scores, predictions), strict=True)
    )
    frames = f"{labels.sum()} unusual and {(~labels).sum()} normal frames"
    yield ResultRow(
        "unusual, Avenue: frame AUC", f"{roc_auc_score(labels, scores):.3f} ({frames})", target="0.85"
    )
    # Clips start with normal frames, which favors any slowly rising score. The next two rows quantify that
    # bias.
    yield ResultRow(
        "unusual, Avenue: frame AUC of the time into the clip", f"{roc_auc_score(labels, times):.3f}"
    )
    time_match_mask = np.abs(times[labels, None] - times[~labels]) <= _MAX_TIME_DIFFERENCE_S
    pair_scores = (np.sign(scores[labels, None] - scores[~labels]) + 1) / 2
    yield ResultRow(
        "unusual, Avenue: AUC of frames equally far into their clips",
        f"{pair_scores[time_match_mask].mean():.3f}",
    )
    threshold_mask = scores >= RULE_THRESHOLDS["normal"]
    counts = f"{threshold_mask[labels].sum()} unusual, {threshold_mask[~labels].sum()} normal"
    yield ResultRow("unusual, Avenue: frames over the threshold", counts)
    yield ResultRow(
        "unusual, Avenue: test clips that alarm", _format_alarm_count(predictions, "unusual", False)
    )


def measure_unusual_on_other_cameras(select_bundle: BundleSelector) -> Iterator[ResultRow]:
    """Fit a baseline to each camera's first normal clips, and yield the alarms on its other clips."""
    for dataset_name, group, baseline_clip_count in _CAMERAS:
        clips = [clip for clip in load_clips([get_footage_path(dataset_name)]) if clip.group == group]
        normal, bundle = (
            sorted((c for c in clips if not c.is_event), key=lambda c: c.path),
            select_bundle(clips[0]),
        )
        baseline = fit_motion_baseline(
            [clip.path for clip in normal[:baseline_clip_count]], bundle, must_complete=False
        )
        if baseline.fit_progress < 1:
            raise SystemExit(f"{group} has too little motion to fit a baseline")
        for description, test_predictions in (
            ("normal clips", normal[baseline_clip_count:]),
            ("events", [c for c in clips if c.is_event]),
        ):
            if predictions := [_score_unusual(clip, bundle, baseline) for clip in test_predictions]:
                yield ResultRow(
                    f"unusual, {group}: {description} that alarm",
                    _format_alarm_count(predictions, "unusual", description != "events"),
                )


def measure_ordinary_footage(select_bundle: BundleSelector) -> Iterator[ResultRow]:
    """Yield the `running` and `intrusion` alarms on footage without events."""
    settings = DetectionSettings(kinds=("running", "intrusion"))
    predictions = [
        predict_clip(clip, select_bundle(clip), settings)
        for clip in load_clips([get_footage_path("ordinary")])
    ]
    yield ResultRow(
        "running, ordinary footage: clips that alarm", _format_alarm_count(predictions, "running", True)
    )
    without_people = [item for item in predictions if item.clip.path.stem in _CLIPS_WITHOUT_PEOPLE]
    people = [item for item in predictions if item not in without_people and item.clip.path.stem != "bottles"]
    yield ResultRow(
        "intrusion, cars and foliage: clips that alarm",
        _format_alarm_count(without_people, "intrusion", True),
        target="none",
    )
    yield ResultRow(
        "intrusion, people: clips that alarm", _format_alarm_count(people, "intrusion", False), target="all"
    )


def print_report(folds_directory: Path | None, include_all: bool = False) -> None:
    """Print the results, using the fold bundles in `folds_directory` or else the default model."""
    load = cache(load_bundle)

    def select_bundle(clip: LabeledClip) -> Bundle:
        return load(folds_directory and folds_directory / f"fold{get_fold(clip.dataset_name, clip.group)}")

    protocols = (
        measure_running,
        measure_avenue,
        *(
            (measure_unusual_on_other_cameras, measure_running_on_other_datasets, measure_ordinary_footage)
            if include_all
            else ()
        ),
    )
    title = (
        "Out of fold" if folds_directory else "The default model, which trained on these scenes: give --folds"
    )
    print_table([row for protocol in protocols for row in protocol(select_bundle)], title)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=Path, help="the directory of fold0, fold1 and fold2")
    parser.add_argument(
        "--all", action="store_true", help="also other cameras, synthetic people, and intrusion"
    )
    options = parser.parse_args()
    print_report(options.folds, options.all)


if __name__ == "__main__":
    main()
