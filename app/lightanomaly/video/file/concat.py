"""Concatenated source: the consecutive files of a recording, read as one video."""

import math
from collections import deque
from collections.abc import Iterator

from lightanomaly.video.file.continuity import is_jump_cut
from lightanomaly.video.file.metadata import to_display_text
from lightanomaly.video.file.read_report import ReadReport
from lightanomaly.video.file.recording import Recording, Segment
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.source import SeekableSource, SourceError


class ConcatSource(SeekableSource):
    """`SeekableSource` for a `Recording`. It keeps one file open at a time, and its errors name that file."""

    is_live = False

    def __init__(self, recording: Recording, thread_count: int = 1, interval_s: float | None = None) -> None:
        """No file is opened yet. `thread_count` and `interval_s` are as for `FileSource`."""
        self.recording = recording
        self.name = recording.camera_name
        self.header_duration_s = None
        self.read_report = ReadReport()
        """Always empty: the scan of each file reports that file's errors."""
        self._open_arguments = thread_count, interval_s
        self._source: FileSource | None = None

    @property
    def duration_s(self) -> float:
        """Duration of the recording, including its gaps."""
        return self.recording.duration_s

    def close(self) -> None:
        """Close the open file. A later read opens one again."""
        if self._source:
            self._source.close()
            self._source = None

    def open_segment(self, segment: Segment) -> FileSource:
        """Return the `FileSource` of `segment`, closing that of any other segment."""
        if self._source is None or self._source.path != segment.video.path:
            self.close()
            try:
                self._source = segment.video.open_source(*self._open_arguments)
            except SourceError as error:
                raise SourceError(
                    f"{to_display_text(segment.video.path.name)}: {error}", error.code
                ) from None
        return self._source

    def read_frames(self, start_s: float = 0.0, end_s: float = math.inf) -> Iterator[VideoFrame]:
        """Yield frames from the one displayed at `start_s` until `end_s`, with times on the recording's
        timeline.
        """
        segments = self.recording.segments[self.recording.find_segment_index(start_s) :]
        recent_frames: deque[VideoFrame] = deque(maxlen=3)
        for segment_index, segment in enumerate(segments):
            if segment.start_s >= end_s:
                return
            frames = self.open_segment(segment).read_frames(
                start_s - segment.start_s, end_s - segment.start_s
            )
            for frame_index, frame in enumerate(frames):
                frame.time_s += segment.start_s
                if frame_index == 0:
                    frame.is_discontinuity = segment_index == 0 or not segment.is_contiguous
                    # Without filename timestamps, only the images suggest that the files are contiguous.
                    if segment.video.last_thumbnail and len(recent_frames) > 1:
                        frame.is_discontinuity |= is_jump_cut(recent_frames[0], recent_frames[-1], frame)
                recent_frames.append(frame)
                yield frame

    def find_keyframe_before(self, time_s: float) -> float:
        """Return the time of the last keyframe at or before `time_s`. Invalidates earlier iterators."""
        segment = self.recording.find_segment(time_s)
        return segment.start_s + self.open_segment(segment).find_keyframe_before(time_s - segment.start_s)

    def read_frame_at(self, time_s: float) -> VideoFrame | None:
        """Return the frame that is displayed at `time_s`, or None if none can be decoded."""
        return next(self.read_frames(time_s), None)
