"""Writes the labeled dataset of clips that verdicts and marks produce."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from lightanomaly.datasets.labels_csv import LABELS_FILE, LabelRow, read_labels
from lightanomaly.review.feedback.clip_selection import LabeledClipRange
from lightanomaly.settings import paths
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.filenames import make_slug
from lightanomaly.utils.hashing import hash_bytes
from lightanomaly.video.encoding import encode_h264
from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.file.filename_timestamps import format_timestamp
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_CLIP_MAX_SIZE_PX = 960
"""Longest side of a written clip, which bounds disk use."""
_EXPIRED_FILENAME = ".expired"
"""Lists the ID and version of each clip that retention deleted, so that it is not written again."""
_CSV_HEADER = ("path", "label", "start", "end", "group")


class FeedbackDataset:
    """A directory of `LABEL/CAMERA_TIME_ID_VERSION.mp4` clips indexed by labels.csv. Users may add clips."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or paths.get_data_directory() / "verdicts"

    def list_clips(self, event_id: str = "*") -> list[Path]:
        """Return the clips of one incident, event or mark; by default, all clips."""
        return sorted(self.path.glob(f"*/*_{event_id}_??????.mp4"))

    def has_clip(
        self, event_id: str, clip_range: LabeledClipRange, zones: Sequence[Zone] = (), origin_s: float = 0.0
    ) -> bool:
        """Whether an up-to-date clip exists, or has expired, for these arguments of `write_clip`."""
        suffix = f"_{event_id}_{_compute_version_hash(clip_range, zones, origin_s)}"
        names = [clip_path.stem for clip_path in self.list_clips(event_id)] + self._read_expired_names()
        return any(name.endswith(suffix) for name in names)

    def write_clip(
        self,
        event_id: str,
        clip_range: LabeledClipRange,
        recording: Recording,
        zones: Sequence[Zone] = (),
        origin_s: float = 0.0,
    ) -> Path:
        """Write or replace the clip of `event_id`, and return its path.

        The clip is re-encoded, because remuxing from the previous keyframe would include unreviewed footage.

        Args:
            origin_s: Start of the event. The version hash uses times relative to it, so that it is stable
                when files are added to the recording.
        """
        # The previous clip's label is stale, so it is removed even if encoding fails.
        self.remove_clips(event_id)
        with ConcatSource(recording) as reader:
            frames = reader.read_frames(clip_range.start_s, clip_range.end_s)
            images = (
                (frame.time_s, apply_privacy_masks(frame.to_rgb(_CLIP_MAX_SIZE_PX), zones))
                for frame in frames
            )
            if not encode_h264(images, video_buffer := io.BytesIO()):
                position = recording.format_position(clip_range.start_s)
                raise UserError(f"{recording.camera_name} has no frames at {position}")
        camera, timestamp = make_slug(recording.camera_name), recording.to_timestamp(clip_range.start_s)
        time_label = (
            f"{round(clip_range.start_s)}s"
            if timestamp is None
            else format_timestamp(timestamp, "%Y%m%d-%H%M%S")
        )
        version_hash = _compute_version_hash(clip_range, zones, origin_s)
        name = f"{make_slug(clip_range.label)}/{camera}_{time_label}_{event_id}_{version_hash}.mp4"
        hour_label = (
            f"hour {int(clip_range.start_s // 3600)}"
            if timestamp is None
            else format_timestamp(timestamp, "%Y-%m-%d %Hh")
        )
        event_interval = clip_range.event_interval and (
            clip_range.event_interval[0] - clip_range.start_s,
            clip_range.event_interval[1] - clip_range.start_s,
        )
        with self._edit_labels() as rows:
            write_atomically(self.path / name, video_buffer.getvalue())
            rows.append(
                LabelRow(0, name, make_slug(clip_range.label), event_interval, f"{camera} {hour_label}")
            )
        return self.path / name

    def remove_clips(self, event_id: str) -> None:
        """Delete the clips of `event_id` and their rows in labels.csv."""
        if clip_paths := self.list_clips(event_id):
            with self._edit_labels():
                _delete_clip_files(clip_paths)

    def expire_clips(self, clip_paths: Sequence[Path]) -> None:
        """Delete `clip_paths` and their rows, and record that they must not be written again."""
        with self._edit_labels():
            _delete_clip_files(clip_paths)
            names = ["_" + "_".join(clip_path.stem.split("_")[-2:]) for clip_path in clip_paths]
            write_atomically(
                self.path / _EXPIRED_FILENAME, "\n".join(self._read_expired_names() + names).encode()
            )

    def _read_expired_names(self) -> list[str]:
        try:
            return (self.path / _EXPIRED_FILENAME).read_text(encoding="utf-8", errors="replace").split()
        except FileNotFoundError:
            return []

    @contextmanager
    def _edit_labels(self) -> Iterator[list[LabelRow]]:
        """Lock labels.csv and yield its rows, then write back those whose clip still exists."""
        labels_path = self.path / LABELS_FILE
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.parent / f".{self.path.name}.lock"):
                rows = read_labels(labels_path) if labels_path.exists() else []
                yield rows
                text = io.StringIO()
                csv.writer(text).writerows(
                    [_CSV_HEADER, *(_format_row(row) for row in rows if not self._is_clip_missing(row))]
                )
                write_atomically(labels_path, text.getvalue().encode("utf-8-sig"))
        except OSError as error:
            raise UserError(f"Cannot write in {self.path}: {error.strerror}") from None

    def _is_clip_missing(self, row: LabelRow) -> bool:
        return Path(row.path).match("*/*_*_??????.mp4") and not (self.path / row.path).exists()


def _delete_clip_files(clip_paths: Sequence[Path]) -> None:
    for clip_path in clip_paths:
        clip_path.unlink(missing_ok=True)
        if not any(clip_path.parent.iterdir()):
            clip_path.parent.rmdir()


def _format_row(row: LabelRow) -> tuple[str, ...]:
    event_interval = [f"{time_s:.2f}" for time_s in row.interval] if row.interval else ["", ""]
    return row.path, row.label, *event_interval, row.group


def _compute_version_hash(clip_range: LabeledClipRange, zones: Sequence[Zone], origin_s: float) -> str:
    relative_times_s = [
        round(time_s - origin_s, 1) + 0.0
        for time_s in (clip_range.start_s, clip_range.end_s, *(clip_range.event_interval or ()))
    ]
    masks = [zone.points for zone in zones if zone.kind == "privacy"]
    return hash_bytes(repr((clip_range.label, relative_times_s, masks)).encode(), 6)
