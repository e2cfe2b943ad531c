"""Runs every accuracy protocol of the model card through the deployed pipeline, on held-out groups.

Usage: python -m benchmarks.protocols [WORK] [--paper DIRECTORY]

WORK is the work directory of `python -m tools.pretraining`, and DIRECTORY is the `--folds` directory of
`tools.pretraining.train_lightanomalynet`. Without WORK only the action classifier is held out, because the
rest of the default model was trained on all the footage.
"""

import argparse
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import site_kinds
from benchmarks.common import FOOTAGE_DIRECTORY, get_footage_path
from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.evaluation.matching import ClipEvaluation, ClipPredictions, match_to_ground_truth
from lightanomaly.evaluation.metrics import compute_metrics, compute_poisson_interval
from lightanomaly.evaluation.prediction import is_two_class, predict_clips_in_parallel
from lightanomaly.inference.bundle import Bundle, load_bundle, seal_bundle
from lightanomaly.scan.process_pool import ProcessScanExecutor
from lightanomaly.scan.task import ScanJob
from lightanomaly.vision.kinds import SENSITIVITIES, Sensitivity
from tools.pretraining.folds import FOLDS, get_fold, get_urfall_split

FALL_DATASETS = ("urfall", "le2i", "gmdcsa24")
FIGHT_DATASETS = ("hockey", "cctv-fights", "ut-interaction")
Results = list[tuple[ClipPredictions, Bundle]]


def predict_clips(
    clips: Sequence[LabeledClip], get_bundle_directory: Callable[[LabeledClip], Path]
) -> Results:
    """Score each clip with the bundle that `get_bundle_directory` selects for it."""
    by_directory = defaultdict(list)
    for clip in clips:
        by_directory[get_bundle_directory(clip)].append(clip)
    results = []
    for directory, directory_clips in by_directory.items():
        bundle = load_bundle(directory)
        with ProcessScanExecutor(ScanJob(bundle, should_keep_steps=True)) as workers:
            results += [
                (clip_prediction, bundle)
                for clip_prediction in predict_clips_in_parallel(directory_clips, workers)
            ]
    return results


def evaluate_results(
    results: Results, dataset_names: Sequence[str] = (), sensitivity: Sensitivity = "normal"
) -> list[ClipEvaluation]:
    """Match predictions to ground truth at `sensitivity`, for `dataset_names` or else for all datasets."""
    return [
        match_to_ground_truth(clip_prediction, bundle.manifest.thresholds[sensitivity], is_two_class(bundle))
        for clip_prediction, bundle in results
        if not dataset_names or clip_prediction.clip.dataset_name in dataset_names
    ]


def _format_clip_metrics(evaluations: Sequence[ClipEvaluation]) -> str:
    f = compute_metrics(evaluations)
    low, high = f["intervals"]["accuracy"]
    return (
        f"caught {f['detected']}/{f['event_clips']}, "
        f"normal alarmed {f['normal_clips_alarmed']}/{f['normal_clips']}"
        f", accuracy {f['accuracy']:.1%} ({low:.0%} to {high:.0%}), AUC {f['auc']:.3f}"
    )


def _select_fixed_camera_normals(evaluations: Sequence[ClipEvaluation]) -> list[ClipEvaluation]:
    return [v for v in evaluations if not v.clip.is_event and v.clip.dataset_name != "hockey"]


def _format_false_alarms(normal: Sequence[ClipEvaluation]) -> str:
    count, hours = sum(len(v.events) for v in normal), sum(v.normal_s for v in normal) / 3600
    upper_bound = compute_poisson_interval(count, hours)[1]
    return f"{count} in {hours * 60:.1f} min: {count / hours:.1f} an hour, at most {upper_bound:.0f}"


def iterate_rows(results: Results) -> Iterator[tuple[str, str]]:
    """Yield the description and formatted value of each protocol's metrics."""
    for name in (*FALL_DATASETS, *FIGHT_DATASETS):
        yield name, _format_clip_metrics(evaluate_results(results, [name]))
    normal = _select_fixed_camera_normals(evaluate_results(results))
    yield "false alarms, fixed cameras", _format_false_alarms(normal)
    for name in sorted({v.clip.dataset_name for v in normal}):
        dataset_results = [v for v in normal if v.clip.dataset_name == name]
        kinds = [event.kind for v in dataset_results for event in v.events]
        counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in sorted(set(kinds))) or "none"
        yield f"  {name}", f"{counts} in {sum(v.normal_s for v in dataset_results) / 60:.1f} min"
    # GMDCSA24 is excluded, because its intervals continue after the impact.
    delay = compute_metrics(evaluate_results(results, ["urfall", "le2i"]), should_bootstrap=False)[
        "delay_after_end_s"
    ]
    yield "impact to alarm", f"median {delay['median']} s, 90% under {delay['p90']} s, of {delay['count']}"
    for sensitivity in SENSITIVITIES:
        falls, fights = (
            compute_metrics(evaluate_results(results, dataset_names, sensitivity), should_bootstrap=False)
            for dataset_names in (FALL_DATASETS, FIGHT_DATASETS[1:])
        )
        fall_counts, fight_counts = (
            f"{kind_metrics['detected']}/{kind_metrics['event_clips']}" for kind_metrics in (falls, fights)
        )
        recall_text = f"falls {fall_counts}, fights {fight_counts}"
        normal = _select_fixed_camera_normals(evaluate_results(results, (), sensitivity))
        yield f"sensitivity {sensitivity}", f"{recall_text}; {_format_false_alarms(normal)}"


def write_fold_bundles(work_directory: Path) -> None:
    """Write a copy of the default bundle for each fold, with only the action classifier that holds it out."""
    default = load_bundle()
    for fold in FOLDS:
        directory = work_directory / f"fold{fold}"
        shutil.copytree(default.directory, directory, ignore=shutil.ignore_patterns("closeup*"))
        shutil.copy(default.get_file_path(f"closeup-{fold + 1}.tflite"), directory)
        seal_bundle(directory, default.manifest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, nargs="?")
    parser.add_argument("--paper", type=Path)
    options = parser.parse_args()
    get_footage_path("urfall")
    clips = [
        clip
        for clip in load_clips([FOOTAGE_DIRECTORY])
        if get_fold(clip.dataset_name, clip.group) is not None
    ]
    clips = [clip for clip in clips if clip.label != "suspicious"]

    def print_section(title: str, table: Sequence[tuple[str, str]]) -> None:
        print(
            f"\n{title}",
            *(f"{description:32}{measured}" for description, measured in table),
            sep="\n",
            flush=True,
        )

    def print_fold_results(title: str, folds_directory: Path) -> None:
        print_section(
            title,
            list(
                iterate_rows(
                    predict_clips(
                        clips, lambda c: folds_directory / f"fold{get_fold(c.dataset_name, c.group)}"
                    )
                )
            ),
        )

    if options.paper:
        print_fold_results("lightanomalynet", options.paper)
    if not options.work:
        with tempfile.TemporaryDirectory() as work_directory:
            write_fold_bundles(Path(work_directory))
            print_fold_results("lighttrack, with only the action classifier held out", Path(work_directory))
        return
    print_fold_results("lighttrack", options.work)
    urfall = [clip for clip in clips if clip.dataset_name == "urfall"]
    in_domain_predictions = predict_clips(
        urfall, lambda clip: options.work / f"urfall{get_urfall_split(clip.group)}"
    )
    print_section(
        "lighttrack, with UR Fall's other scenes in training",
        [("urfall", _format_clip_metrics(evaluate_results(in_domain_predictions)))],
    )
    site_kinds.print_report(options.work)


if __name__ == "__main__":
    main()
