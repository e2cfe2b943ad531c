"""Measures a model on the verifier's test split, through the scan that `lightanomaly evaluate` runs."""

import argparse
import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import ResultRow, get_cached_path, get_footage_path, print_table, run_ffmpeg
from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.evaluation.matching import ClipEvaluation, ClipPredictions, match_to_ground_truth
from lightanomaly.evaluation.prediction import predict_clip
from lightanomaly.inference.bundle import Bundle, load_bundle
from lightanomaly.inference.pipeline import get_thresholds
from lightanomaly.inference.verifier.backbone import Encoder
from lightanomaly.inference.verifier.crops import CROP_SPECS
from lightanomaly.inference.verifier.weights import install_backbones
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.child_process import initialize_child_process
from lightanomaly.vision.kinds import FALL, VIOLENCE
from tools.pretraining.verifier.split import TEST_GROUPS, is_everyday, is_lookalike, is_test_clip

_FORMAT_FILTERS = {
    "10fps": "fps=10",
    "60fps": "fps=60",
    "1080p": "scale=-2:1080",
    "gray": "hue=s=0",
    "half-size": "scale=trunc(iw/4)*2:-2",
}


def scan_clips(bundle: Bundle, clips: Iterable[LabeledClip]) -> list[ClipPredictions]:
    with multiprocessing.get_context("spawn").Pool(initializer=initialize_child_process) as pool:
        return pool.map(partial(predict_clip, bundle=bundle), clips, chunksize=1)


def restore_first_stage_scores(predictions: ClipPredictions) -> ClipPredictions:
    """Return the predictions as they are without the verifier."""
    records = [replace(r, scores={**r.scores, **(r.first_stage_scores or {})}) for r in predictions.records]
    return replace(predictions, records=records)


def format_count(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.0%})"


def summarize_alarms(evaluations: Sequence[ClipEvaluation]) -> dict[str, str]:
    """Return the formatted recall and false alarm figures, by description."""

    def format_alarmed_clips(predicate: Callable[[LabeledClip], bool]) -> str:
        alarms = [evaluation.has_alarm for evaluation in evaluations if predicate(evaluation.clip)]
        return format_count(sum(alarms), len(alarms))

    normal_results = [evaluation for evaluation in evaluations if is_everyday(evaluation.clip)]
    minutes = sum(evaluation.normal_s for evaluation in normal_results) / 60
    kind_counts = Counter(event.kind for evaluation in normal_results for event in evaluation.false_alarms)
    rate = f"{60 * kind_counts.total() / minutes:.1f} an hour"
    return {
        "falls caught": format_alarmed_clips(lambda clip: clip.label == FALL),
        "fights caught": format_alarmed_clips(lambda clip: clip.label == VIOLENCE),
        "everyday false alarms": f"{kind_counts.total()} in {minutes:.1f} min, {rate} {dict(kind_counts)}",
        "fight lookalikes that alarm": format_alarmed_clips(lambda clip: is_lookalike(clip, VIOLENCE)),
        "fall lookalikes that alarm": format_alarmed_clips(lambda clip: is_lookalike(clip, FALL)),
    }


def measure_accuracy(bundle: Bundle, predictions: Sequence[ClipPredictions]) -> list[ResultRow]:
    """Return each sensitivity's figures, with the first stage alone as the baseline."""
    rows, first_stage = [], [restore_first_stage_scores(item) for item in predictions]
    for level in bundle.manifest.thresholds:
        thresholds = get_thresholds(bundle, DetectionSettings(sensitivity=level))
        verified_summary, baseline = (
            summarize_alarms([match_to_ground_truth(item, thresholds) for item in items])
            for items in (predictions, first_stage)
        )
        rows += [
            ResultRow(f"{level}: {name}", verified_summary[name], baseline[name]) for name in verified_summary
        ]
    return rows


def measure_cost(predictions: Sequence[ClipPredictions]) -> list[ResultRow]:
    """Return the CPU time of one verification, and the verifier's load for a camera of everyday footage."""
    normal_results = [item for item in predictions if is_everyday(item.clip)]
    duration_s = sum(item.duration_s for item in normal_results)
    rows, load = [], 0.0
    for kind, spec in CROP_SPECS.items():
        shape = spec.backbone.frame_count, spec.backbone.side_px, spec.backbone.side_px, 3
        crops, costs_s = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), []
        for _ in range(9):
            start_s = time.process_time()
            Encoder(spec.backbone).embed_crops(crops)
            costs_s.append(time.process_time() - start_s)
        cost_s = statistics.median(costs_s)
        count = sum(kind in (record.verdicts or {}) for item in normal_results for record in item.records)
        load += count * cost_s / duration_s
        measured = f"{cost_s:.2f} s of a core, {60 * count / duration_s:.1f} times a minute"
        rows.append(ResultRow(f"one {kind} verification", measured, target="0.5 s"))
    return [*rows, ResultRow("verifier load of an everyday camera", f"{load:.1%} of a core", target="2%")]


def measure_format_invariance(bundle: Bundle, predictions: Sequence[ClipPredictions]) -> list[ResultRow]:
    """Return how many of the caught falls are still caught after each change of video format."""
    thresholds = get_thresholds(bundle, DetectionSettings())
    falls = [item for item in predictions if item.clip.label == FALL]
    clips = [item.clip for item in falls if match_to_ground_truth(item, thresholds).has_alarm]
    rows = []
    for name in _FORMAT_FILTERS:
        converted_results = scan_clips(bundle, (convert_clip(clip, name) for clip in clips))
        detected_count = sum(match_to_ground_truth(item, thresholds).has_alarm for item in converted_results)
        rows.append(
            ResultRow(f"falls still caught: {name}", format_count(detected_count, len(clips)), target="95%")
        )
    return rows


def convert_clip(clip: LabeledClip, format_name: str) -> LabeledClip:
    """Return the clip with the path of a cached copy in another format."""
    arguments = "-i", clip.path, "-vf", _FORMAT_FILTERS[format_name], "-preset", "ultrafast", "-crf", 20
    path = get_cached_path(f"{clip.path.stem}-{format_name}.mp4", lambda path: run_ffmpeg(*arguments, path))
    return replace(clip, path=path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.held_out", description=__doc__)
    parser.add_argument("--model", help="a model's name or directory (default: the shipped model)")
    options = parser.parse_args()
    install_backbones()
    bundle = load_bundle(options.model)
    clips = filter(is_test_clip, load_clips(get_footage_path(name) for name in TEST_GROUPS))
    predictions = scan_clips(bundle, clips)
    print_table(measure_accuracy(bundle, predictions), "Test split. The baseline is the first stage alone")
    print_table(measure_cost(predictions) + measure_format_invariance(bundle, predictions))


if __name__ == "__main__":
    main()
