"""Measures fine-tuning: the gain on held-out datasets, the forgetting of other kinds, and the time and
memory.

`folds` is the directory in which `tools.pretraining` wrote fold0 to fold2. Without it, only cost is measured.
"""

import argparse
import os
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.common import (
    LIGHTANOMALY_COMMAND,
    ResultRow,
    get_cached_path,
    get_footage_path,
    print_table,
    run_ffmpeg,
    run_process,
)
from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import Bundle, read_bundle
from lightanomaly.inference.lighttrack.heads import Head, read_heads
from lightanomaly.inference.lighttrack.replay_file import read_replay
from lightanomaly.scan.process_pool import count_usable_cores
from lightanomaly.training.heads import feature_cache
from lightanomaly.training.heads.cross_validation import evaluate_cached_clip
from lightanomaly.training.heads.feature_cache import CachedFeatures
from lightanomaly.training.heads.fine_tuning import fine_tune_heads
from tools.pretraining.folds import get_fold

DATASETS = ("gmdcsa24", "ut-interaction", "urfall", "le2i")
_DATASETS_OF_OTHER_KIND = {
    "fall": ("cctv-fights", "ut-interaction"),
    "violence": ("gmdcsa24", "urfall", "le2i"),
}
_LABELED_CLIP_COUNT, _NORMAL_DURATION_S, _FOLD_COUNT = 20, 300.0, 5

SplitStrategy = Callable[
    [Sequence[CachedFeatures], random.Random], Iterator[tuple[list[CachedFeatures], list[CachedFeatures]]]
]


def load_held_out_features(name: str, fold: int, bundle: Bundle) -> list[CachedFeatures]:
    """Return the features of the clips in dataset `name` that `fold` holds out."""
    clips = [clip for clip in load_clips([get_footage_path(name)]) if get_fold(name, clip.group) == fold]
    feature_cache.extract_features(
        [clip for clip in clips if not feature_cache.find_cached_features(clip, bundle)],
        bundle,
        lambda _: None,
    )
    return [
        cache_entry for clip in clips if (cache_entry := feature_cache.find_cached_features(clip, bundle))
    ]


def split_labeled_clips(clips: Sequence[CachedFeatures], rng: random.Random) -> Iterator[tuple[list, list]]:
    """Yield (training, test) pairs that test each group once, training on 20 clips of other groups."""
    groups = sorted({item.clip.group for item in clips})
    for part in range(min(_FOLD_COUNT, len(groups))):
        held_out = groups[part::_FOLD_COUNT]
        other_clips = rng.sample(
            others := [item for item in clips if item.clip.group not in held_out], len(others)
        )
        clips_by_class = (
            [item for item in other_clips if item.clip.is_event == size_px] for size_px in (True, False)
        )
        by_turns = [item for item in chain(*zip_longest(*clips_by_class)) if item]
        yield by_turns[:_LABELED_CLIP_COUNT], [item for item in clips if item.clip.group in held_out]


def split_normal_footage(clips: Sequence[CachedFeatures], rng: random.Random) -> Iterator[tuple[list, list]]:
    """Yield (training, test) pairs that test each clip once, training on 5 minutes of other normal clips."""
    order = rng.sample(clips, len(clips))
    order.sort(key=lambda item: item.clip.is_event)
    for part in range(_FOLD_COUNT):
        held_out, training_clips = order[part::_FOLD_COUNT], []
        for item in order:
            if (
                not item.clip.is_event
                and item not in held_out
                and sum(a.analyzed_s for a in training_clips) < _NORMAL_DURATION_S
            ):
                training_clips.append(item)
        yield training_clips, held_out


def _count_errors(clips: Sequence[CachedFeatures], heads: dict[str, Head], bundle: Bundle) -> Counter[str]:
    evaluations = [evaluate_cached_clip(item, heads, bundle.manifest.thresholds["normal"]) for item in clips]
    outcomes = [outcome for evaluation in evaluations for outcome in evaluation.matches]
    false = sum(len(evaluation.false_alarms) for evaluation in evaluations)
    return Counter(events=len(outcomes), missed=sum(not o.alarm for o in outcomes), false=false)


def run_trial(
    clips: Sequence[CachedFeatures],
    other_kind_clips: Sequence[CachedFeatures],
    bundle: Bundle,
    split: SplitStrategy,
    draw_count: int,
) -> dict[str, Counter[str]]:
    """Return error counts before and after fine-tuning, on `clips` and on `other_kind_clips`, summed over
    draws.
    """
    old, replay_buffers = read_heads(bundle), read_replay(bundle)
    totals: dict[str, Counter[str]] = {key: Counter() for key in ("old", "new", "absent old", "absent new")}
    absent_before = _count_errors(other_kind_clips, old, bundle)
    for seed in range(draw_count):
        for training_clips, held_out in split(clips, random.Random(seed)):
            new = fine_tune_heads(training_clips, replay_buffers, seed)
            totals["old"].update(_count_errors(held_out, old, bundle))
            totals["new"].update(
                _count_errors(held_out, new, bundle),
                models=1,
                seconds=round(sum(a.analyzed_s for a in training_clips)),
            )
            totals["absent old"].update(absent_before)
            totals["absent new"].update(_count_errors(other_kind_clips, new, bundle))
    return totals


def measure_accuracy(
    folds_directory: Path, dataset_names: Sequence[str], draw_count: int
) -> Iterator[ResultRow]:
    """Yield the error counts before and after fine-tuning for each dataset and split strategy."""

    def format_errors(counts: Counter[str]) -> str:
        miss_count, events, false = (counts[key] / draw_count for key in ("missed", "events", "false"))
        return f"{miss_count:.3g} of {events:.0f} missed, {false:.3g} false"

    for name in dataset_names:
        fold = get_fold(name, "")
        assert fold is not None
        bundle = read_bundle(folds_directory / f"fold{fold}")
        clips = load_held_out_features(name, fold, bundle)
        (kind,) = {item.clip.label for item in clips if item.clip.is_event}
        others = (
            item
            for other in _DATASETS_OF_OTHER_KIND[kind]
            for item in load_held_out_features(other, fold, bundle)
        )
        other_kind_clips = [item for item in others if item.clip.is_event]
        for split, count_keys, target in (
            (split_labeled_clips, ("missed", "false"), "errors 0.5, from 4 or more"),
            (split_normal_footage, ("false",), "false 0.5; 1 more missed"),
        ):
            totals = run_trial(clips, other_kind_clips, bundle, split, draw_count)
            old, new = totals["old"], totals["new"]
            old_count, new_count = (sum(counts[key] for key in count_keys) for counts in (old, new))
            minutes = new["seconds"] / new["models"] / 60
            description = (
                "up to 20 labelled clips" if split is split_labeled_clips else f"{minutes:.1f} normal minutes"
            )
            yield ResultRow(
                f"{name}, {description}",
                format_errors(new),
                format_errors(old),
                f"{new_count / old_count:.2f}" if old_count else "",
                target,
            )
            old, new = totals["absent old"], totals["absent new"]
            miss_count = (
                f"{c['missed'] * len(other_kind_clips) / c['events']:.3g} of {len(other_kind_clips)} missed"
                for c in (new, old)
            )
            miss_increase = 50 * (new["missed"] - old["missed"]) / old["events"]
            yield ResultRow(
                f"  then {other_kind_clips[0].clip.label} elsewhere",
                *miss_count,
                f"{miss_increase:+.1f} in 50",
                "+1 in 50",
            )


def _write_hundred_clips(directory: Path) -> None:
    clips = random.Random(0).sample(load_clips([get_footage_path("le2i")]), 100)
    for clip in clips:
        (directory / clip.label).mkdir(parents=True, exist_ok=True)
        encoding = ("-t", 10, "-c:v", "libx264", "-preset", "veryfast")
        run_ffmpeg("-stream_loop", -1, "-i", clip.path, *encoding, directory / clip.label / clip.path.name)


def measure_cost() -> Iterator[ResultRow]:
    """Yield the time and memory of `lightanomaly train`, with a cold and a warm feature cache."""
    directory = get_cached_path("hundred-clips", _write_hundred_clips)
    with tempfile.TemporaryDirectory() as home:
        os.environ["LIGHTANOMALY_HOME"] = home
        for description, target in (("100 clips of 10 s", "120 s on 2 cores"), ("the same, cached", "30 s")):
            run = run_process(*LIGHTANOMALY_COMMAND, "train", directory, "--out", Path(home, "model"))
            yield ResultRow(description, f"{run.wall_s:.0f} s ({run.cpu_s:.0f} s of CPU)", target=target)
            # An upper bound: the largest process, counted for the command and for each worker.
            yield ResultRow(
                "  memory, at most", f"{run.peak_mb * (1 + count_usable_cores()):.0f} MB", target="2,000 MB"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folds", type=Path, nargs="?")
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument(
        "--draws", type=int, default=1, help="counts are the mean of this many draws of clips"
    )
    parser.add_argument("--no-cost", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, threadpool_limits(1):
        os.environ["LIGHTANOMALY_HOME"] = home
        rows = list(measure_accuracy(options.folds, options.sets, options.draws)) if options.folds else []
    print_table(
        [*rows, *(() if options.no_cost else measure_cost())],
        "Retraining; the baseline is the starting model",
    )


if __name__ == "__main__":
    main()
