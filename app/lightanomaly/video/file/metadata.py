"""Probes a video file for the metadata that grouping, caching and seeking need."""

import hashlib
import json
import os
from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self

import numpy as np

from lightanomaly.utils.hashing import hash_bytes
from lightanomaly.utils.serialization import Key, from_dict, to_dict
from lightanomaly.video.file.continuity import compute_rms_difference, create_thumbnail
from lightanomaly.video.file.demuxer import KeyframeIndexEntry
from lightanomaly.video.file.filename_timestamps import (
    is_plausible_timestamp,
    parse_filename,
    read_tag_timestamp,
)
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SourceError

_HASH_SAMPLE_COUNT, _HASH_SAMPLE_BYTES = 16, 16_384
"""Hashing 256 KiB of samples identifies a file without reading all of it. Stored keys depend on both."""


@dataclass(frozen=True, slots=True)
class VideoMetadata:
    """The metadata of one video file."""

    path: Annotated[Path, Key("path")]
    error: Annotated[str, Key("error")] = ""
    """The read error, if any. Only `path`, `size_bytes` and `modified_ns` are then set."""
    size_bytes: Annotated[int, Key("bytes")] = 0
    modified_ns: Annotated[int, Key("modified_ns")] = 0
    content_hash: Annotated[str, Key("content")] = ""
    """A hash of evenly spaced samples of the file, unchanged by copying and renaming."""
    duration_s: Annotated[float, Key("duration_s")] = 0.0
    frame_size: Annotated[tuple[int, int], Key("size")] = (0, 0)
    embedded_timestamp: Annotated[float | None, Key("own_clock")] = None
    """The start as Unix time, from the container's tags or frame headers."""
    first_thumbnail: Annotated[str, Key("opening")] = ""
    last_thumbnail: Annotated[str, Key("ending")] = ""
    """Base64 gray thumbnails of the first and last frames, for testing continuity between files."""
    keyframe_index: Annotated[str, Key("landmarks")] = ""
    """The Base64 keyframe index, for a container that has no index of its own."""

    @property
    def file_id(self) -> str:
        """The key that events are attached to. It includes the path, so two copies of a file are distinct."""
        return f"{self.content_hash} {hash_bytes(os.fsencode(self.path), 16)}"

    @property
    def timestamp_override_key(self) -> str:
        """The key of a user's timestamp override. It excludes the directory, so it survives a move."""
        return f"{self.content_hash} {to_display_text(self.path.name)}"

    @property
    def is_unchanged(self) -> bool:
        """Whether the file still has the probed size and modification time."""
        return get_size_and_mtime(self.path) == (self.size_bytes, self.modified_ns)

    def open_source(self, thread_count: int = 1, interval_s: float | None = None) -> FileSource:
        """Open the file, reusing the keyframe index if the file is unchanged."""
        rows = (
            np.frombuffer(b64decode(self.keyframe_index), "<i8")
            .reshape(-1, len(KeyframeIndexEntry._fields))
            .tolist()
        )
        keyframe_index = [KeyframeIndexEntry(*row) for row in rows] if rows and self.is_unchanged else []
        return FileSource(
            self.path, thread_count=thread_count, interval_s=interval_s, keyframe_index=keyframe_index
        )

    def compute_boundary_difference(self, next_video: Self) -> float:
        """Return the RMS difference in gray levels between the last frame and the first of `next_video`."""
        if not (self.last_thumbnail and next_video.first_thumbnail):
            return np.inf
        last, first = (
            np.frombuffer(b64decode(text), np.uint8)
            for text in (self.last_thumbnail, next_video.first_thumbnail)
        )
        return compute_rms_difference(last, first)

    def to_json(self) -> str:
        """Serialize for the review database."""
        return json.dumps(to_dict(self) | {"path": str(self.path)})

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Deserialize the output of `to_json`."""
        fields = json.loads(text)
        return from_dict(cls, fields | {"path": Path(fields["path"]), "size": tuple(fields["size"])})


def to_display_text(name: object) -> str:
    """Convert a path or name to text, replacing bytes that are not valid UTF-8."""
    return os.fsencode(str(name)).decode(errors="replace")


def probe_video(path: Path) -> VideoMetadata:
    """Read the metadata of `path`, returning any failure in `error`.

    A file without an index is demuxed in full, but not decoded.
    """
    video = VideoMetadata(path, "", *get_size_and_mtime(path))
    try:
        with FileSource(path) as source:
            first_thumbnail, duration_s = (
                b64encode(create_thumbnail(next(source.read_frames())).tobytes()).decode(),
                source.duration_s,
            )
            # A filename timestamp determines the next file, so the last frame need not be decoded.
            last_frame = (
                None if parse_filename(path).start_timestamp else next(source.read_frames(duration_s), None)
            )
            return replace(
                video,
                content_hash=_hash_content(path, video.size_bytes),
                duration_s=duration_s,
                frame_size=source.size,
                embedded_timestamp=_read_dav_timestamp(source) or read_tag_timestamp(source.metadata),
                first_thumbnail=first_thumbnail,
                last_thumbnail=b64encode(create_thumbnail(last_frame).tobytes()).decode()
                if last_frame
                else "",
                keyframe_index=b64encode(np.array(source.demuxer.keyframe_index, "<i8").tobytes()).decode(),
            )
    except SourceError as error:
        return replace(video, error=str(error))
    except Exception as error:
        # An unexpected failure in one file must not stop the others.
        return replace(video, error=f"it cannot be read: {getattr(error, 'strerror', None) or error}")


def get_size_and_mtime(path: Path) -> tuple[int, int]:
    """Return the size in bytes and modification time in nanoseconds, or zeros if `path` is inaccessible."""
    try:
        file_stat = path.stat()
    except (OSError, ValueError):
        return 0, 0
    return file_stat.st_size, file_stat.st_mtime_ns


def _hash_content(path: Path, size_bytes: int) -> str:
    digest = hashlib.sha256(str(size_bytes).encode())
    with path.open("rb") as file:
        for index in range(_HASH_SAMPLE_COUNT):
            file.seek(max(0, size_bytes - _HASH_SAMPLE_BYTES) * index // (_HASH_SAMPLE_COUNT - 1))
            digest.update(file.read(_HASH_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def _read_dav_timestamp(source: FileSource) -> float | None:
    """Return a DAV file's start as Unix time. Its frames carry local time, which FFmpeg reports as UTC."""
    recorder_time_s = -source.pts_to_seconds(0)
    if source.demuxer.format_name != "dhav" or not is_plausible_timestamp(recorder_time_s):
        return None
    return datetime.fromtimestamp(recorder_time_s, UTC).replace(tzinfo=None).timestamp()
