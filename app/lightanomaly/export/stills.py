"""Writes the still pictures of an evidence export."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.source import MAX_FRAME_SIZE_PX
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_STILL_SPACING_S = 2.0
_JPEG_QUALITY = 95


def select_still_times(interval: tuple[float, float], event_time_s: float | None) -> list[float]:
    """Return three times: before, at and after `event_time_s`, or else the quartiles of `interval`."""
    start_s, end_s = interval
    if event_time_s is None or not start_s <= event_time_s < end_s:
        return [start_s + (end_s - start_s) * fraction for fraction in (0.25, 0.5, 0.75)]
    return [
        max(start_s, event_time_s - _STILL_SPACING_S),
        event_time_s,
        min(event_time_s + _STILL_SPACING_S, (event_time_s + end_s) / 2),
    ]


def write_stills(
    reader: ConcatSource, times_s: Sequence[float], end_s: float, zones: Sequence[Zone], path_stem: Path
) -> Iterator[tuple[Path, float]]:
    """Write the first intact frame from each time on at full size, and yield its path and recording time."""
    written_times_s: set[float] = set()
    for time_s in times_s:
        frame = next((frame for frame in reader.read_frames(time_s, end_s) if not frame.is_corrupt), None)
        if frame and frame.time_s not in written_times_s:
            written_times_s.add(frame.time_s)
            path = Path(f"{path_stem}_still{len(written_times_s)}.jpg")
            rgb = apply_privacy_masks(frame.to_rgb(MAX_FRAME_SIZE_PX), zones)
            path.write_bytes(encode_jpeg(rgb, _JPEG_QUALITY))
            yield path, frame.time_s
