"""Exports an interval of a recording as clips and stills, with a cover sheet and a manifest."""

import json
import math
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import av

from lightanomaly import __version__
from lightanomaly.export.event_lists import build_event_row
from lightanomaly.export.stills import select_still_times, write_stills
from lightanomaly.review.annotation import annotate_image
from lightanomaly.review.event_list import EventListItem
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.file_sharing import rename_with_retry
from lightanomaly.utils.filenames import find_unused_path, make_slug
from lightanomaly.utils.hashing import hash_file_cached
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.audio_mux import mux_audio
from lightanomaly.video.clip_verification import compute_frame_checksum, count_decoded_frames, remux_verified
from lightanomaly.video.encoding import encode_h264
from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.file.filename_timestamps import format_iso_timestamp, format_timestamp
from lightanomaly.video.file.metadata import to_display_text
from lightanomaly.video.file.recording import Recording
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.packets import EncodedPacket
from lightanomaly.video.source import MAX_FRAME_SIZE_PX, SourceError
from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.zones import Zone, apply_privacy_masks

MANIFEST_FORMAT_VERSION = 1
MANIFEST_FILENAME = "manifest.json"
COVER_SHEET_FILENAME = "cover-sheet.pdf"
DEFAULT_MARGIN_S = 10.0
"""Padding on each side of an exported event, equal to that of an incident's clip."""
_MAX_CHUNK_BYTES = 200 * 2**20
"""Most packet data buffered for one remuxed file. A longer export is split at a keyframe."""
_ANNOTATED_MAX_SIZE_PX = 1920
"""Longest side of the timestamped and annotated copies, which bounds their encoding time."""

BoxProvider = Callable[[float], Sequence[tuple[Box, str]]]


class ExportCancelledError(UserError):
    """The caller cancelled the export."""

    pass


@dataclass(frozen=True)
class ExportRange:
    """An interval of a recording to export, with the data for its manifest and annotations."""

    recording: Recording
    start_s: float
    end_s: float
    title: str = "range"
    items: Sequence[EventListItem] = ()
    model_info: dict[str, Any] = field(default_factory=dict)
    zones: Sequence[Zone] = ()
    get_boxes: BoxProvider = lambda _: ()
    """Returns the labeled boxes to draw at a recording time."""
    event_time_s: float | None = None
    """The recording time around which the stills are taken."""
    stream: str | None = None
    """The camera stream of an incident's clip."""
    stream_note: str = ""

    @property
    def has_privacy_mask(self) -> bool:
        """Whether the video must be re-encoded to apply a privacy zone."""
        return any(zone.kind == "privacy" for zone in self.zones)

    @property
    def interval(self) -> tuple[float, float]:
        """Start and end, clamped to the recording."""
        return max(0.0, self.start_s), min(self.end_s, self.recording.duration_s)


@dataclass(frozen=True)
class ExportDetails:
    """Who exports, and for which case."""

    exported_by: str = ""
    site_name: str = ""
    case_number: str = ""


def export_clip(
    export_range: ExportRange,
    output_directory: Path,
    should_annotate: bool = False,
    should_continue: Callable[[float], bool] = lambda _: True,
    should_timestamp: bool = False,
    details: ExportDetails | None = None,
) -> Path:
    """Export into a new subdirectory of `output_directory`, which appears atomically, and return its path.

    Args:
        should_annotate: Also write a copy with boxes and timestamps drawn on it.
        should_continue: Receives the progress from 0 to 1, and returns False to cancel.
        should_timestamp: Also write a copy with only the timestamps drawn on it.
    """
    recording, (start_s, end_s) = export_range.recording, export_range.interval
    if end_s <= start_s or not (segments := recording.list_segments_between(start_s, end_s)):
        raise UserError(
            f"{recording.camera_name} has no footage from {recording.format_position(export_range.start_s)}"
        )
    if changed_path := next(
        (segment.video.path for segment in segments if not segment.video.is_unchanged), None
    ):
        raise UserError(f"{to_display_text(changed_path)} is missing, or has changed since it was scanned")
    timestamp = recording.to_timestamp(start_s)
    time_label = (
        format_time(start_s, 0).replace(":", "")
        if timestamp is None
        else format_timestamp(timestamp, "%Y%m%d-%H%M%S")
    )
    name = f"{make_slug(recording.camera_name)}_{time_label}_{make_slug(export_range.title)}"
    staging_directory = output_directory / f".{name}.{uuid.uuid4().hex[:8]}.unfinished"
    try:
        staging_directory.mkdir(parents=True)
        with ConcatSource(recording) as reader:
            writer = _ClipWriter(
                export_range,
                reader,
                staging_directory / name,
                should_continue,
                pass_count=1 + should_timestamp + should_annotate,
            )
            files = (
                [writer.write_encoded("masked")]
                if export_range.has_privacy_mask
                else list(writer.write_remuxed())
            )
            if not files:
                position = recording.format_position(start_s)
                raise UserError(f"{recording.camera_name} has no readable frames from {position}")
            files += [writer.write_encoded("timestamped", 1)] if should_timestamp else []
            files += [writer.write_encoded("annotated", 1 + should_timestamp)] if should_annotate else []
            stills = writer.write_stills()
        manifest = _build_manifest(export_range, details or ExportDetails(), files, stills)
        _write_documents(staging_directory, manifest, export_range.items)
        return rename_with_retry(staging_directory, find_unused_path(output_directory / name))
    except (OSError, av.FFmpegError) as error:
        raise UserError(f"Cannot export to {output_directory}: {error.strerror}") from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _write_documents(directory: Path, manifest: dict[str, Any], items: Sequence[EventListItem]) -> None:
    """Write the manifest, and the cover sheet, which includes the manifest's hash."""
    from lightanomaly.export.cover_sheet import render_cover_sheet

    (path := directory / MANIFEST_FILENAME).write_text(
        json.dumps(manifest, indent=1) + "\n", encoding="utf-8"
    )
    manifest_entry = {"name": path.name, "role": "manifest"} | _describe_file_content(path)
    cover_sheet = render_cover_sheet(manifest, manifest_entry, items, directory)
    (directory / COVER_SHEET_FILENAME).write_bytes(cover_sheet)


class _ClipWriter:
    """Writes the video files of one export."""

    def __init__(
        self,
        export_range: ExportRange,
        reader: ConcatSource,
        path_stem: Path,
        should_continue: Callable[[float], bool],
        pass_count: int,
    ) -> None:
        self._export_range, self._reader, self._path_stem, self._should_continue, self._pass_count = (
            export_range,
            reader,
            path_stem,
            should_continue,
            pass_count,
        )
        self._recording = export_range.recording
        self._progress = 0.0

    def write_remuxed(self) -> Iterator[dict[str, Any]]:
        """Copy the packets, and yield each file's manifest entry.

        A copy that does not decode to the source's frames is replaced with a re-encoded, `converted` one.
        """
        with ConcatSource(self._recording) as frame_reader:
            for chunk_number, chunk in enumerate(self._iter_packet_chunks(), 1):
                stem = f"{self._path_stem}_part{chunk_number}" if chunk_number > 1 else str(self._path_stem)
                path = Path(f"{stem}{chunk[0].codec_parameters.suffix}")
                first_s, last_s = chunk[0].time_s, max(packet.time_s for packet in chunk)
                interval = first_s, min(last_s + 1e-4, self._export_range.interval[1])
                if self._copy_chunk(chunk, path, frame_reader.read_frames(*interval)):
                    yield self._finish_file(path, "original", first_s, last_s)
                else:
                    path.unlink(missing_ok=True)
                    yield self._encode_frames(stem, "converted", frame_reader.read_frames(*interval))

    def write_encoded(self, role: str, pass_index: int = 0) -> dict[str, Any]:
        """Encode the `masked`, `timestamped` or `annotated` copy, and return its manifest entry."""
        frames, stem = self._reader.read_frames(*self._export_range.interval), str(self._path_stem)
        if role == "timestamped":  # The title is the kind that the model reported.
            stem = stem.removesuffix(f"_{make_slug(self._export_range.title)}")
        return self._encode_frames(stem, role, frames, pass_index)

    def write_stills(self) -> list[dict[str, Any]]:
        """Write the still pictures, and return their manifest entries."""
        interval, zones = self._export_range.interval, self._export_range.zones
        times_s = select_still_times(interval, self._export_range.event_time_s)
        return [
            {"name": path.name, "role": "still"}
            | _describe_file_content(path)
            | _describe_interval(self._recording, time_s, time_s)
            for path, time_s in write_stills(self._reader, times_s, interval[1], zones, self._path_stem)
        ]

    def _copy_chunk(self, chunk: list[EncodedPacket], path: Path, frames: Iterator[VideoFrame]) -> bool:
        """Remux `chunk` to `path`, and return whether it decodes to the valid ones of `frames`."""
        checksums = []
        for frame in frames:
            self._report_progress(frame.time_s, 0)
            if not frame.is_corrupt and frame.time_s > chunk[0].time_s - 1e-4:
                checksums.append(compute_frame_checksum(frame))
        return bool(chunk[0].codec_parameters.suffix) and remux_verified(
            chunk, path, checksums, self._check_cancellation
        )

    def _encode_frames(
        self, stem: str, role: str, frames: Iterator[VideoFrame], pass_index: int = 0
    ) -> dict[str, Any]:
        path, times = Path(f"{stem}_{role}.mp4"), [math.inf, 0.0]
        has_caption = role in ("timestamped", "annotated")

        def iter_images() -> Iterator[tuple[float, Image]]:
            for frame in frames:
                self._report_progress(frame.time_s, pass_index)
                times[:] = min(times[0], frame.time_s), frame.time_s
                rgb = frame.to_rgb(_ANNOTATED_MAX_SIZE_PX if has_caption else MAX_FRAME_SIZE_PX)
                rgb = apply_privacy_masks(rgb, self._export_range.zones)
                if has_caption:
                    boxes = self._export_range.get_boxes(frame.time_s) if role == "annotated" else ()
                    rgb = annotate_image(rgb, self._format_caption(frame.time_s), boxes)
                yield frame.time_s, rgb

        with path.open("wb") as file:
            frame_count = encode_h264(iter_images(), file)
        if not frame_count:
            raise UserError(f"{self._recording.camera_name} has no readable frames in the exported interval")
        if (decoded_count := count_decoded_frames(path, self._check_cancellation)) != frame_count:
            raise UserError(f"Cannot export {path.name}: {decoded_count} of its {frame_count} frames decode")
        return self._finish_file(path, role, *times)

    def _format_caption(self, time_s: float) -> str:
        timestamp = self._recording.to_timestamp(time_s)
        time_label = (
            format_time(time_s)
            if timestamp is None
            else format_timestamp(timestamp, "%Y-%m-%d %H:%M:%S.%f")[:-5]
        )
        return f"{time_label}   {self._recording.camera_name}"

    def _iter_packet_chunks(self) -> Iterator[list[EncodedPacket]]:
        """Yield the packets of each output file, split at gaps, codec changes and `_MAX_CHUNK_BYTES`."""
        start_s, end_s = self._export_range.interval
        chunk: list[EncodedPacket] = []
        buffered_bytes = 0
        for segment in self._recording.list_segments_between(start_s, end_s):
            source = self._reader.open_segment(segment)
            if chunk and not (
                segment.is_contiguous
                and source.codec_parameters.is_compatible_with(chunk[0].codec_parameters)
            ):
                yield chunk
                chunk, buffered_bytes = [], 0
            for packet in source.read_packets(start_s - segment.start_s, end_s - segment.start_s):
                time_s = segment.start_s + packet.time_s
                if packet.is_keyframe:
                    self._check_cancellation()
                    if buffered_bytes > _MAX_CHUNK_BYTES:
                        yield chunk
                        chunk, buffered_bytes = [], 0
                if chunk or packet.is_keyframe:
                    chunk.append(
                        EncodedPacket(
                            packet.data, time_s, packet.is_keyframe, (chunk or [packet])[0].codec_parameters
                        )
                    )
                    buffered_bytes += len(packet.data)
        if chunk:
            yield chunk

    def _report_progress(self, time_s: float, completed_pass_count: int) -> None:
        start_s, end_s = self._export_range.interval
        pass_fraction = max(0.0, time_s - start_s) / (end_s - start_s)
        self._progress = max(self._progress, (completed_pass_count + pass_fraction) / self._pass_count)
        self._check_cancellation()

    def _check_cancellation(self) -> None:
        if not self._should_continue(self._progress):
            raise ExportCancelledError("The export was cancelled")

    def _add_sound(self, path: Path, first_s: float, last_s: float) -> str:
        """Add the source's sound to the video at `path`, and return the manifest's `sound` value."""
        muxed_path = path.with_stem("with-sound")
        try:
            if not mux_audio(path, muxed_path, self._recording, (first_s, last_s), self._check_cancellation):
                return "none"
            frame_counts = {
                count_decoded_frames(item, self._check_cancellation) for item in (path, muxed_path)
            }
            if len(frame_counts) > 1:
                return "failed"
            rename_with_retry(muxed_path, path)
            return "aac"
        except (av.FFmpegError, SourceError, ValueError):
            return "failed"
        finally:
            muxed_path.unlink(missing_ok=True)

    def _finish_file(self, path: Path, role: str, first_s: float, last_s: float) -> dict[str, Any]:
        """Add the sound to a verified video file, and return its manifest entry."""
        audio_status = self._add_sound(path, first_s, last_s)
        description = {
            "name": path.name,
            "role": role,
            "re_encoded": role != "original",
            "sound": audio_status,
        }
        return (
            description | _describe_file_content(path) | _describe_interval(self._recording, first_s, last_s)
        )


def _describe_file_content(path: Path) -> dict[str, Any]:
    return {"bytes": path.stat().st_size, "sha256": hash_file_cached(path)}


def _describe_interval(recording: Recording, start_s: float, end_s: float) -> dict[str, Any]:
    return {
        "start_s": round(start_s, 3),
        "end_s": round(end_s, 3),
        "start": format_iso_timestamp(recording.to_timestamp(start_s)),
        "end": format_iso_timestamp(recording.to_timestamp(end_s)),
    }


def _build_manifest(
    export_range: ExportRange,
    details: ExportDetails,
    files: list[dict[str, Any]],
    stills: list[dict[str, Any]],
) -> dict[str, Any]:
    recording, interval = export_range.recording, export_range.interval
    return {
        "format": MANIFEST_FORMAT_VERSION,
        "program": f"LightAnomaly {__version__}",
        "exported": datetime.now().astimezone().isoformat(timespec="seconds"),
        "exported_by": details.exported_by,
        "site": details.site_name,
        "case_number": details.case_number,
        "camera": recording.camera_name,
        "stream": export_range.stream,
        "stream_note": export_range.stream_note,
        "range": _describe_interval(recording, *interval),
        "files": files,
        "stills": stills,
        "sources": [
            {"path": to_display_text(segment.video.path.absolute())}
            | _describe_file_content(segment.video.path)
            | _describe_interval(recording, segment.start_s, segment.end_s)
            for segment in recording.list_segments_between(*interval)
        ],
        "model": export_range.model_info,
        "privacy_masks": [zone.points for zone in export_range.zones if zone.kind == "privacy"],
        "events": [build_event_row(item) for item in export_range.items],
    }
