"""Finds video files under a list of paths, and reports the files that were skipped."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

_SUFFIXES = (
    "mp4 m4v mov qt 3gp 3g2 mkv webm avi ts m2ts mts m2t mpg mpeg ps vob mod m2v asf wmv flv f4v dav dav_ "
    "ifv 264 h264 avc 265 h265 hevc mjpg mjpeg ogv mxf wtv ivf dv rm rmvb nut y4m"
)
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
MAX_DIRECTORY_DEPTH = 100
"""Levels that are searched below a given directory. `os.walk` is recursive before Python 3.12."""


@dataclass(frozen=True, slots=True)
class SkippedPath:
    """A path that is not treated as a video, with the reason shown to the user."""

    path: Path
    reason: str
    is_unreadable: bool = False
    """True for a directory that could not be listed, so videos may have been missed."""


@dataclass(slots=True)
class DiscoveredVideos:
    """Result of `find_videos`."""

    videos: list[Path] = field(default_factory=list)
    skipped: list[SkippedPath] = field(default_factory=list)


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a case-insensitive sort key that orders `clip2` before `clip10`."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))
    ]


def find_videos(paths: Iterable[Path | str]) -> DiscoveredVideos:
    """Search the directories in `paths` recursively for files with a video suffix.

    Any other path in `paths` counts as a video, so that a failure to open it is reported.
    """
    discovery_result = DiscoveredVideos()
    visited_directories: set[str] = set()
    for path in map(Path, paths):
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises when permission is denied
            _walk_directory(path, discovery_result, visited_directories)
        else:
            discovery_result.videos.append(path)
    discovery_result.videos = list(dict.fromkeys(discovery_result.videos))
    return discovery_result


def _walk_directory(
    root_directory: Path, discovered: DiscoveredVideos, visited_directories: set[str]
) -> None:
    """Add the files under `root_directory` to `discovered`, following each symbolic link at most once."""

    def record_unreadable(error: OSError) -> None:
        discovered.skipped.append(
            SkippedPath(Path(error.filename), f"the folder cannot be read: {error.strerror}", True)
        )

    for directory, subdirectories, names in os.walk(
        root_directory, onerror=record_unreadable, followlinks=True
    ):
        if (real_path := os.path.realpath(directory)) in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(real_path)
        if subdirectories and len(Path(directory).parts) - len(root_directory.parts) >= MAX_DIRECTORY_DEPTH:
            reason = f"its sub-folders are not searched: the limit is {MAX_DIRECTORY_DEPTH} levels"
            discovered.skipped.append(SkippedPath(Path(directory), reason, True))
            subdirectories.clear()
        subdirectories.sort(key=get_natural_sort_key)
        for name in sorted(names, key=get_natural_sort_key):
            path = Path(directory, name)
            if name.startswith("._"):
                discovered.skipped.append(SkippedPath(path, "macOS file information, not a video"))
            elif path.suffix.lower() in VIDEO_SUFFIXES:
                discovered.videos.append(path)
            else:
                discovered.skipped.append(SkippedPath(path, "not named as a video"))
