"""Loading of labeled directories into clips. It opens no video and imports only the standard library."""

import contextlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from lightanomaly.datasets.class_names import parse_recording_name
from lightanomaly.datasets.clip import ABNORMAL, ANY_KIND_LABELS, NORMAL, LabeledClip
from lightanomaly.datasets.directory_layout import SKIP_LABEL, ClassName, DirectoryLayout
from lightanomaly.datasets.issues import ValidationIssue, format_paths, raise_blocking_issues
from lightanomaly.datasets.labels_csv import LABELS_FILE, LabelRow, read_labels
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.utils.intervals import merge_intervals
from lightanomaly.video.file.discovery import find_videos


@dataclass(slots=True)
class Dataset:
    """The clips found in labeled directories, with the issues found while loading them."""

    clips: list[LabeledClip] = field(default_factory=list)
    class_names: list[ClassName] = field(default_factory=list)
    """Each class name with the label that it resolved to."""
    issues: list[ValidationIssue] = field(default_factory=list)


def load_clips(
    directories: Iterable[Path | str], label_overrides: Mapping[str, str] | None = None
) -> list[LabeledClip]:
    """Return the clips of `read_dataset`, raising UserError for any blocking issue."""
    dataset = read_dataset(directories, label_overrides)
    raise_blocking_issues(dataset.issues)
    return dataset.clips


def read_dataset(
    directories: Iterable[Path | str], label_overrides: Mapping[str, str] | None = None
) -> Dataset:
    """Load labeled directories, collecting issues instead of raising them.

    Args:
        label_overrides: Maps a class name to a known label, the name of a new kind, or `skip`.

    Raises:
        UsageError: A directory does not exist, or an override matches no class name.
    """
    dataset = Dataset()
    counts: defaultdict[ClassName, int] = defaultdict(int)
    seen_videos: set[Path] = set()
    for directory in map(Path, directories):
        if not directory.is_dir():
            reason = "is not a folder" if directory.exists() else "does not exist"
            raise UsageError(f"{directory} {reason}: give a folder with a sub-folder for each class")
        _read_directory(Path(os.path.abspath(directory)), label_overrides or {}, dataset, counts, seen_videos)  # noqa: PTH100
    dataset.class_names = [replace(name, video_count=count) for name, count in counts.items()]
    dataset.issues += [name.build_question() for name in dataset.class_names if name.label is None]
    known_names = {_normalize_name(name.name) for name in dataset.class_names}
    if unmatched_overrides := [
        name for name in label_overrides or {} if _normalize_name(name) not in known_names
    ]:
        available_names = ", ".join(name.name for name in dataset.class_names)
        raise UsageError(f"No class is named {unmatched_overrides[0]}: the names here are {available_names}")
    return dataset


def _normalize_name(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _read_directory(
    root: Path,
    label_overrides: Mapping[str, str],
    dataset: Dataset,
    counts: dict[ClassName, int],
    seen_videos: set[Path],
) -> None:
    discovery_result = find_videos([root])
    videos = [
        video_path
        for video_path in discovery_result.videos
        if not any(part.startswith(".") for part in video_path.relative_to(root).parts[:-1])
    ]
    labels_files = [
        skipped_file.path
        for skipped_file in discovery_result.skipped
        if skipped_file.path.name.casefold() == LABELS_FILE
    ]
    for skipped_file in discovery_result.skipped:
        if skipped_file.is_unreadable:
            message = f"{skipped_file.path}: {skipped_file.reason}."
            dataset.issues.append(
                ValidationIssue("error", "locked", message, "Make it accessible, or move it away.")
            )
        elif skipped_file.path.stem.casefold() in ("labels", LABELS_FILE) and not labels_files:
            message = f"{skipped_file.path} is not read, since it is not named {LABELS_FILE}."
            dataset.issues.append(
                ValidationIssue("warning", "labels_name", message, "Save it as CSV with that name.")
            )
    if not videos:
        remedy_text = "Put the videos in a sub-folder for each class, such as normal and fall."
        dataset.issues.append(ValidationIssue("error", "no_videos", f"{root} holds no videos.", remedy_text))
        return

    rows: defaultdict[Path, list[LabelRow]] = defaultdict(list)
    if (
        not labels_files
        and not seen_videos.issuperset(videos)
        and (ancestor_file := _find_ancestor_labels_file(root, videos))
        and not _match_ancestor_rows(ancestor_file, videos, rows)
    ):
        message = (
            f"{ancestor_file} is not read, since it lies outside the folder given:"
            " its spans and groups are not used."
        )
        issue = ValidationIssue(
            "warning", "labels_above", message, f"Give {ancestor_file.parent} to use them.", (ancestor_file,)
        )
        dataset.issues += [] if issue in dataset.issues else [issue]

    for labels_file in labels_files:
        _match_rows(
            labels_file,
            [video_path for video_path in videos if video_path.is_relative_to(labels_file.parent)],
            rows,
            dataset.issues,
        )
    layout = DirectoryLayout(
        root, videos, {_normalize_name(name): label for name, label in label_overrides.items()}
    )
    dataset_directories = sorted({labels_file.parent for labels_file in labels_files}, reverse=True)
    for video in videos:
        if video in seen_videos:
            continue
        seen_videos.add(video)
        name = _resolve_class(video, rows[video], layout, dataset.issues)
        counts[name] += 1
        if name.label not in (None, SKIP_LABEL):
            directory = next(
                (directory for directory in dataset_directories if video.is_relative_to(directory)), root
            )
            intervals = [
                row.interval
                for row in rows[video]
                if row.interval and layout.resolve_name(row.label).label != NORMAL
            ]
            group = _resolve_group(video, rows[video], layout, dataset.issues)
            intervals = merge_intervals(intervals) if name.label != NORMAL else []
            dataset.clips.append(LabeledClip(video, str(name.label), tuple(intervals), group, directory))
    dataset.issues += layout.find_empty_classes()


def _find_ancestor_labels_file(root: Path, videos: Sequence[Path]) -> Path | None:
    """Return the nearest `labels.csv` in an ancestor of `root` that lists one of the videos."""
    names = {_normalize_name(name) for video in videos for name in (video.name, video.stem)}
    for labels_file in (directory / LABELS_FILE for directory in root.parents):
        with contextlib.suppress(UserError):
            if any(
                _normalize_name(PurePosixPath(row.path).name) in names for row in read_labels(labels_file)
            ):
                return labels_file
    return None


def _match_ancestor_rows(labels_file: Path, videos: Sequence[Path], rows: dict[Path, list[LabelRow]]) -> bool:
    """Add the rows that give a video's path from `labels_file`, and return whether there were any.

    A shorter path is not matched, because it may refer to a video that is not among `videos`.
    """
    videos_by_path = {
        _normalize_name(video.relative_to(labels_file.parent).as_posix()): video for video in videos
    }
    for row in read_labels(labels_file):
        if video := videos_by_path.get(_normalize_name(PurePosixPath(row.path).as_posix())):
            rows[video].append(row)
    return bool(rows)


def _match_rows(
    labels_file: Path, videos: Sequence[Path], rows: dict[Path, list[LabelRow]], issues: list[ValidationIssue]
) -> None:
    """Add each row of a labels file to `rows` under the video that it refers to.

    A row's path may be relative to the file, a suffix of that path, or an absolute path from another machine.
    It may omit the extension.
    """
    videos_by_suffix: defaultdict[str, list[Path]] = defaultdict(list)
    videos_by_path = {}
    for video in videos:
        relative_path = video.relative_to(labels_file.parent)
        videos_by_path[relative_path.as_posix()] = video
        for parts in (relative_path.parts, relative_path.with_suffix("").parts):
            for start in range(len(parts)):
                videos_by_suffix[_normalize_name("/".join(parts[start:]))].append(video)

    def add_warning(message: str) -> None:
        remedy_text = "Correct the heading if it is meant as one of those."
        issues.append(ValidationIssue("warning", "unread_columns", message, remedy_text, (labels_file,)))

    unmatched_rows = []
    if not (label_rows := read_labels(labels_file, add_warning)):
        message = f"{labels_file} has no rows, so no video has spans or a group."
        issues.append(
            ValidationIssue("warning", "no_rows", message, "Export it again, or delete it.", (labels_file,))
        )
    for row in label_rows:
        parts = PurePosixPath(row.path).parts
        suffixes = ["/".join(parts[start:]) for start in range(len(parts))]
        exact_matches = next(
            ([videos_by_path[suffix]] for suffix in suffixes if suffix in videos_by_path), None
        )
        # If the row has a directory, its file name alone must not match a video elsewhere.
        suffix_matches = (
            videos_by_suffix[_normalize_name(suffix)]
            for suffix in suffixes[:-1] or suffixes
            if _normalize_name(suffix) in videos_by_suffix
        )
        matches = exact_matches or next(suffix_matches, [])
        if len(matches) == 1:
            rows[matches[0]].append(row)
        elif matches:
            message = f"{labels_file}, line {row.line_number}: {row.path} could be {format_paths(matches)}."
            issues.append(
                ValidationIssue("error", "row_ambiguous", message, "Write its folder too.", tuple(matches))
            )
        else:
            unmatched_rows.append(row)
    if unmatched_rows:
        remainder_text = (
            f", nor {len(unmatched_rows) - 1} more that it names" if len(unmatched_rows) > 1 else ""
        )
        row = unmatched_rows[0]
        message = f"{labels_file}, line {row.line_number}: there is no video {row.path}{remainder_text}."
        # An unmatched row together with an unlisted video suggests a typo that would drop intervals.
        is_likely_typo = any(row.interval for row in unmatched_rows) and any(
            not rows.get(video) for video in videos
        )
        remedy_text = "Correct the path, or delete the row."
        issues.append(
            ValidationIssue(
                "error" if is_likely_typo else "warning", "row_missing", message, remedy_text, (labels_file,)
            )
        )


def _resolve_class(
    video: Path, rows: Sequence[LabelRow], layout: DirectoryLayout, issues: list[ValidationIssue]
) -> ClassName:
    """Combine the directory's class with the rows' labels, preferring the more specific one.

    It is an error if only one of them indicates an event.
    """
    directory_class = layout.get_class(video)
    row_classes = list(dict.fromkeys(layout.resolve_name(row.label) for row in rows if row.label))
    events = [name for name in row_classes if name.label != NORMAL]
    if not row_classes or directory_class.origin == "chosen":
        has_conflict = (
            directory_class.label == NORMAL
            and directory_class.origin != "chosen"
            and any(row.interval for row in rows)
        )
        name = directory_class
    else:
        name = next((name for name in row_classes if name.label is None), (events or row_classes)[0])
        # If the directory names a kind, an unknown row label is a typo or a subtype such as "forward".
        is_specific = directory_class.label not in (NORMAL, *ANY_KIND_LABELS)
        if directory_class.origin == "known" and (
            name.label is None or (is_specific and name.origin == "new")
        ):
            name, events = directory_class, []
        is_directory_decisive = directory_class.origin == "known" and name.origin != "chosen"
        has_conflict = is_directory_decisive and (name.label == NORMAL) != (directory_class.label == NORMAL)
        if (
            is_directory_decisive
            and not has_conflict
            and (name.label in ANY_KIND_LABELS or name.label == directory_class.label)
        ):
            name = directory_class
        if len({event.label for event in events} - {None, SKIP_LABEL, *ANY_KIND_LABELS}) > 1:
            message = f"{format_paths([video])} holds several kinds of event, so it counts as {ABNORMAL}."
            remedy_text = "Cut it into a video for each kind to keep them apart."
            issues.append(ValidationIssue("warning", "several_kinds", message, remedy_text, (video,)))
            name = ClassName(ABNORMAL, ABNORMAL, "known")
    if has_conflict:
        row_description = f"calls it {name.name}" if row_classes else "gives it an event's span"
        location = f"line {rows[0].line_number} of {LABELS_FILE}"
        message = f"{video.name} is in the folder {directory_class.name}, but {location} {row_description}."
        issues.append(
            ValidationIssue("error", "clash", message, "Move the video, or correct the row.", (video,))
        )
    return name


def _resolve_group(
    video: Path, rows: Sequence[LabelRow], layout: DirectoryLayout, issues: list[ValidationIssue]
) -> str:
    """Return the group from the rows, else the location directory, the recording name or the video's path."""
    groups = list(dict.fromkeys(_normalize_name(row.group) for row in rows if row.group))
    if len(groups) > 1:
        message = f"{LABELS_FILE} puts {format_paths([video])} in the groups {' and '.join(groups)}."
        issues.append(
            ValidationIssue("error", "two_groups", message, "Give all its rows one group.", (video,))
        )
    if groups:
        return groups[0]
    if location := layout.get_location(video):
        return _normalize_name(location)
    if recording := parse_recording_name(video.stem):
        return recording
    return layout.find_recording_group(video) or video.relative_to(layout.root.parent).as_posix()
