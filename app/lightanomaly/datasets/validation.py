"""Validation of a dataset before training: readability, duplicates, groups and class sizes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from lightanomaly.datasets.clip import EVENT_TOLERANCE_S, NORMAL, LabeledClip
from lightanomaly.datasets.continuity import find_contiguous_pairs, merge_linked_groups
from lightanomaly.datasets.directory_layout import ClassName
from lightanomaly.datasets.issues import ValidationIssue, create_unreadable_issue, format_paths
from lightanomaly.datasets.loader import read_dataset
from lightanomaly.datasets.sg3i_sequence import LIGHTANOMALYNET_INPUT, generate_sg3is
from lightanomaly.datasets.splits import split_by_group
from lightanomaly.utils.hashing import hash_file_cached
from lightanomaly.utils.serialization import Key
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.continuity import create_thumbnail
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SourceError
from lightanomaly.vision.detections import Image

LONG_EVENT_S = 30.0
"""An event video that is longer than this and has no intervals probably also contains normal footage."""
MIN_CLIPS_PER_CLASS = 5
"""A class with fewer examples gets a warning."""

LongEventPolicy = Literal["ask", "whole", "skip"]


@dataclass(frozen=True, slots=True)
class ClassSummary:
    """The size of one class."""

    label: Annotated[str, Key("label")]
    clip_count: Annotated[int, Key("clips")]
    minutes: Annotated[float, Key("minutes")]
    group_count: Annotated[int, Key("groups")]


@dataclass(slots=True)
class DatasetReport:
    """The result of validating a dataset."""

    clips: list[LabeledClip]
    """The usable clips, without duplicates and with the chunks of each recording in one group."""
    class_names: list[ClassName]
    issues: list[ValidationIssue]
    durations_s: dict[Path, float] = field(default_factory=dict)

    @property
    def is_ready(self) -> bool:
        """Whether no issue blocks training."""
        return all(issue.severity == "warning" for issue in self.issues)

    @property
    def class_summaries(self) -> list[ClassSummary]:
        """The size of each class, with `normal` first."""
        summaries = []
        for label in sorted({clip.label for clip in self.clips}, key=lambda label: (label != NORMAL, label)):
            clips = [clip for clip in self.clips if clip.label == label]
            minutes = round(sum(self.durations_s[clip.path] for clip in clips) / 60, 2)
            summaries.append(ClassSummary(label, len(clips), minutes, len({clip.group for clip in clips})))
        return summaries

    def sample_sg3is(self, label: str, count: int = 3) -> list[tuple[LabeledClip, Image]]:
        """Decode up to `count` RGB SG3I previews, each from the middle of an event or clip. Blocking."""
        clips = [clip for clip in self.clips if clip.label == label]
        samples = []
        for clip in clips[:: max(1, len(clips) // count)][:count]:
            middle_s = sum(clip.intervals[0] if clip.intervals else (0, self.durations_s[clip.path])) / 2
            margin_s = 2 * LIGHTANOMALYNET_INPUT.interval_s
            try:
                with FileSource(clip.path) as source:
                    sg3is = list(
                        generate_sg3is(source.read_frames(max(middle_s - margin_s, 0), middle_s + margin_s))
                    )
            except SourceError:
                continue
            samples += [(clip, sg3i) for _, sg3i in sg3is[-1:]]
        return samples


def validate_dataset(
    directories: Iterable[Path | str],
    label_overrides: Mapping[str, str] | None = None,
    long_event_policy: LongEventPolicy = "ask",
    *,
    from_scratch: bool = False,
    on_progress: Callable[[float], None] | None = None,
) -> DatasetReport:
    """Load the directories, open every video and report the usable clips and all issues.

    Args:
        label_overrides: Maps a class name to a known label, the name of a new kind, or `skip`.
        long_event_policy: How to treat event videos over `LONG_EVENT_S` that have no intervals.
        from_scratch: Whether both normal footage and events are required.
        on_progress: Receives the completed fraction, from 0 to 1. It may raise to cancel.
    """
    dataset = read_dataset(directories, label_overrides)
    report = DatasetReport([], dataset.class_names, dataset.issues)
    first_thumbnails: dict[Path, Image] = {}
    by_content: defaultdict[str, list[LabeledClip]] = defaultdict(list)
    for index, clip in enumerate(dataset.clips):
        if on_progress:
            on_progress(index / len(dataset.clips) / 2)
        try:
            with FileSource(clip.path) as source:
                report.durations_s[clip.path] = source.duration_s
                first_thumbnails[clip.path] = create_thumbnail(next(source.read_frames()))
            by_content[hash_file_cached(clip.path)].append(clip)
        except (SourceError, OSError) as error:
            report.issues.append(create_unreadable_issue(clip.path, str(error), is_skipped=True))
            continue
        report.issues += check_interval_bounds(clip, report.durations_s[clip.path])

    report.clips = _remove_duplicates(by_content.values(), report.issues)
    links = [(copies[0], copy) for copies in by_content.values() for copy in copies[1:]]
    links += find_contiguous_pairs(
        report.clips, first_thumbnails, on_progress and (lambda fraction: on_progress((1 + fraction) / 2))
    )
    merged_groups = merge_linked_groups(links)
    report.clips = [replace(clip, group=merged_groups.get(clip.group, clip.group)) for clip in report.clips]
    _apply_long_event_policy(report, long_event_policy)
    if not any(name.label is None for name in report.class_names) and dataset.clips:
        report.issues += _check_classes(report, dataset.clips, from_scratch)
    return report


def check_interval_bounds(clip: LabeledClip, duration_s: float) -> list[ValidationIssue]:
    """Report an interval that starts after the video ends.

    The usual causes are frame numbers, or a spreadsheet that parsed 1:05 as hours and minutes.
    """
    late_starts_s = [start for start, end in clip.intervals if start > duration_s + EVENT_TOLERANCE_S]
    if not late_starts_s:
        return []
    end, start = format_time(duration_s), format_time(late_starts_s[0])
    message = f"{format_paths([clip.path])} ends at {end}, before its span begins at {start}."
    remedy_text = (
        "Correct labels.csv: times are seconds, or minutes and seconds, from the start of the video."
    )
    return [ValidationIssue("error", "late_span", message, remedy_text, (clip.path,))]


def _remove_duplicates(
    duplicate_sets: Iterable[list[LabeledClip]], issues: list[ValidationIssue]
) -> list[LabeledClip]:
    unique_clips, duplicate_paths = [], []
    for copies in duplicate_sets:
        paths = tuple(clip.path for clip in copies)
        if len(labels := sorted({clip.label for clip in copies})) > 1:
            message = (
                f"The same video is in both {' and '.join(labels)}, so it is left out: {format_paths(paths)}."
            )
            issues.append(
                ValidationIssue(
                    "warning", "two_classes", message, "Delete the copy in the wrong class.", paths
                )
            )
        else:
            unique_clips.append(max(copies, key=lambda clip: len(clip.intervals)))
            duplicate_paths += [path for path in paths if path != unique_clips[-1].path]
    if duplicate_paths:
        message = f"Copies of other videos are left out: {format_paths(duplicate_paths)}."
        issues.append(
            ValidationIssue("warning", "copies", message, "You may delete them.", tuple(duplicate_paths))
        )
    return unique_clips


def _apply_long_event_policy(report: DatasetReport, policy: LongEventPolicy) -> None:
    paths = [
        c.path
        for c in report.clips
        if c.is_event and not c.intervals and report.durations_s[c.path] > LONG_EVENT_S
    ]
    if not paths or policy == "whole":
        return
    message = (
        f"No span says when the event happens in these videos of over {LONG_EVENT_S:.0f} s:"
        f" {format_paths(paths)}."
    )
    remedy_text = "Give each event's start and end in labels.csv, or trim the videos to their events."
    if policy == "ask":
        option = "--long-events whole if they are all event, or --long-events skip to leave them out"
        report.issues.append(
            ValidationIssue("question", "long_event", message, remedy_text, tuple(paths), option)
        )
    else:
        report.clips = [clip for clip in report.clips if clip.path not in paths]
        report.issues.append(
            ValidationIssue(
                "warning", "long_event", f"{message} They are left out.", remedy_text, tuple(paths)
            )
        )


def _check_classes(
    report: DatasetReport, listed_clips: Sequence[LabeledClip], from_scratch: bool
) -> list[ValidationIssue]:
    issues = []
    present_labels = {clip.label for clip in report.clips}
    for label in sorted({clip.label for clip in listed_clips} - present_labels):
        message = f"None of the videos of the class {label} can be used."
        issues.append(ValidationIssue("error", "class_lost", message, "Replace them, or remove the class."))
    if issues:
        return issues
    if from_scratch and present_labels == {NORMAL}:
        message = "There are no videos of events, and a network trained from scratch needs some."
        return [
            ValidationIssue("error", "no_events", message, "Add them in a folder such as fall or violence.")
        ]
    if NORMAL not in present_labels:
        is_blocking = from_scratch and not any(clip.intervals for clip in report.clips)
        message = "There are no normal videos, so the model has few examples of what must not raise an alarm."
        remedy_text = "Add everyday footage in a folder named normal."
        issues.append(
            ValidationIssue("error" if is_blocking else "warning", "no_normal", message, remedy_text)
        )
    for summary in report.class_summaries:
        example_count = sum(len(clip.intervals) or 1 for clip in report.clips if clip.label == summary.label)
        if example_count < MIN_CLIPS_PER_CLASS and not (summary.label == NORMAL and summary.minutes >= 2):
            message = (
                f"The class {summary.label} has too few videos to learn well: only {summary.clip_count}."
            )
            issues.append(
                ValidationIssue("warning", "tiny_class", message, "Add more: twenty is a good start.")
            )
    if untested_labels := sorted(present_labels - {clip.label for clip in split_by_group(report.clips)[1]}):
        message = (
            f"No video of {' or '.join(untested_labels)} can be held out for testing:"
            " there are too few groups."
        )
        remedy_text = "Add videos from another room, person or recording, or set groups in labels.csv."
        issues.append(ValidationIssue("warning", "one_group", message, remedy_text))
    return issues
