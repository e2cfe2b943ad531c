"""Classification of a dataset's directories as classes, locations (rooms or people) or mere containers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from lightanomaly.datasets.class_names import (
    KNOWN_LABELS,
    find_known_label,
    is_structural_name,
    parse_recording_name,
    resolve_label,
)
from lightanomaly.datasets.clip import ANY_KIND_LABELS, NORMAL
from lightanomaly.datasets.issues import ValidationIssue
from lightanomaly.utils.errors import UsageError
from lightanomaly.utils.serialization import Key
from lightanomaly.vision.kinds import MODEL_KINDS

SKIP_LABEL = "skip"
"""The label that excludes a class from the dataset."""


@dataclass(frozen=True, slots=True)
class ClassName:
    """A class name found in a dataset, and the label that it resolved to."""

    name: Annotated[str, Key("name")]
    """The name as written in the directory name or in `labels.csv`. Label overrides are keyed by it."""
    label: Annotated[str | None, Key("label")]
    """None if the name is ambiguous and has no override."""
    origin: Annotated[Literal["known", "new", "chosen", "unclear"], Key("origin")]
    video_count: Annotated[int, Key("videos")] = 0

    def build_question(self) -> ValidationIssue:
        """Return the issue that asks the user to resolve this ambiguous name."""
        return ValidationIssue(
            "question",
            "unclear_name",
            f"The name '{self.name}' does not tell whether its videos are normal or show events.",
            "Say which, or sort them into folders such as normal and fall.",
            option=f'--class "{self.name}=normal" (or =fall, =violence, =abnormal, =skip, or a new kind)',
        )


class DirectoryLayout:
    """The class and location of each directory that contains videos under one dataset root.

    Args:
        label_overrides: Labels by case-folded class name.
    """

    def __init__(self, root: Path, videos: Sequence[Path], label_overrides: Mapping[str, str]) -> None:
        self.root = root
        self._label_overrides = label_overrides
        self._directories = {
            directory for video in videos for directory in self._list_ancestors(video.parent)
        }
        self._descendant_labels: defaultdict[Path, set[str]] = defaultdict(set)
        for directory in self._directories - {root}:
            if label := find_known_label(directory.name):
                for ancestor in self._list_ancestors(directory.parent):
                    self._descendant_labels[ancestor].add(label)
        self._classes = {
            directory: self._classify_directory(directory) for directory in {video.parent for video in videos}
        }
        self._recordings = {parse_recording_name(video.stem) for video in videos}
        self._classes_by_directory_name: defaultdict[str, set[str]] = defaultdict(set)
        for directory, (_, name) in self._classes.items():
            for part in self._list_ancestors(directory)[1:]:
                self._classes_by_directory_name[part.name.casefold()].add(name.label or name.name)
        self._locations = {directory: self._find_location(directory) for directory in self._classes}

    def resolve_name(self, text: str) -> ClassName:
        """Resolve a class name to a label, applying any override."""
        if (override := self._label_overrides.get(text.casefold())) is not None:
            return ClassName(text, _parse_override_label(override), "chosen")
        label = resolve_label(text)
        return ClassName(text, label, "unclear" if not label else "known" if label in KNOWN_LABELS else "new")

    def get_class(self, video: Path) -> ClassName:
        """Return the class that the video's directories indicate."""
        return self._classes[video.parent][1]

    def get_location(self, video: Path) -> str | None:
        """Return the room or person named by a directory above the class, or under several classes."""
        location = self._locations[video.parent]
        return location if len(set(self._locations.values())) > 1 else None

    def find_recording_group(self, video: Path) -> str | None:
        """Return the group of a complete recording if the dataset also contains chunks of it."""
        return video.stem.casefold() if video.stem.casefold() in self._recordings else None

    def find_empty_classes(self) -> list[ValidationIssue]:
        """Return a warning for each class directory without videos."""
        parents = {directory.parent for directory, _ in self._classes.values() if directory != self.root}
        empty_directories = [
            directory
            for parent in sorted(parents)
            for directory in sorted(parent.iterdir())
            if directory.is_dir() and directory not in self._directories and find_known_label(directory.name)
        ]
        remedy_text = "Add videos to it, or delete it."
        return [
            ValidationIssue(
                "warning", "empty_class", f"{candidate} holds no videos.", remedy_text, (candidate,)
            )
            for candidate in empty_directories
        ]

    def _list_ancestors(self, directory: Path) -> list[Path]:
        """Return the directories from the root to `directory`, inclusive."""
        parts = directory.relative_to(self.root).parts
        return [self.root.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]

    def _contains_classes(self, directory: Path) -> bool:
        """Return whether the directory is a parent of class directories rather than a class itself."""
        descendant_labels, own_label = self._descendant_labels[directory], find_known_label(directory.name)
        if own_label == NORMAL:
            return directory == self.root and NORMAL in descendant_labels and len(descendant_labels) > 1
        return (
            bool(descendant_labels)
            if own_label is None
            else NORMAL in descendant_labels and (len(descendant_labels) > 1 or directory == self.root)
        )

    def _classify_directory(self, directory: Path) -> tuple[Path, ClassName]:
        """Return the ancestor that determines the class of the videos in `directory`, and that class."""
        ancestors = self._list_ancestors(directory)
        # The root is a class if its name resolves to normal, or for videos directly inside it.
        root_is_class = find_known_label(self.root.name) == NORMAL or directory == self.root
        candidates = [
            candidate
            for candidate in ancestors[0 if root_is_class else 1 :]
            if not self._contains_classes(candidate)
        ]
        candidates = [candidate for candidate in candidates if not is_structural_name(candidate.name)] or [
            candidate
            for candidate in ancestors[:1]
            if find_known_label(candidate.name) and not self._contains_classes(candidate)
        ]
        if not candidates or (candidates == [self.root] and not find_known_label(self.root.name)):
            name = self.resolve_name(directory.name)
            return directory, name if name.origin == "chosen" else ClassName(directory.name, None, "unclear")
        outer_directory, name = candidates[0], self.resolve_name(candidates[0].name)
        for inner_directory in candidates[1:]:
            label = find_known_label(inner_directory.name)
            if inner_directory.name.casefold() in self._label_overrides and name.origin != "known":
                return inner_directory, self.resolve_name(inner_directory.name)
            if not label or name.origin == "chosen":
                continue
            if name.label in ANY_KIND_LABELS and label != NORMAL:
                outer_directory, name = inner_directory, self.resolve_name(inner_directory.name)
            elif label in (NORMAL, *MODEL_KINDS) and label != name.label:
                combined_class = self.resolve_name(f"{outer_directory.name}/{inner_directory.name}")
                return inner_directory, combined_class if combined_class.origin == "chosen" else ClassName(
                    combined_class.name, None, "unclear"
                )
        return outer_directory, name

    def _find_location(self, directory: Path) -> str | None:
        class_directory = self._classes[directory][0]
        for part in reversed(self._list_ancestors(directory)[1:]):
            is_plain_name = (
                part != class_directory
                and not is_structural_name(part.name)
                and not find_known_label(part.name)
            )
            if is_plain_name and (
                class_directory.is_relative_to(part)
                or len(self._classes_by_directory_name[part.name.casefold()]) > 1
            ):
                return part.name
        return None


def _parse_override_label(text: str) -> str:
    label = find_known_label(text) or "-".join(text.casefold().split())
    if not label.replace("-", "").replace("_", "").isalnum():
        raise UsageError(f"'{text}' cannot name a kind: use letters, digits and hyphens")
    return label
