"""Protocols that all video sources and their frames implement, and the error that they raise."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Protocol, Self

from lightanomaly.utils.errors import UserError
from lightanomaly.vision.detections import Image

if TYPE_CHECKING:
    from lightanomaly.video.file.read_report import ReadReport
    from lightanomaly.video.frame import VideoFrame

MAX_FRAME_SIZE_PX = 8192
"""Maximum width and height. Bounds the memory that a file or camera can make the decoder allocate."""

SourceErrorCode = Literal[
    "missing",
    "unreadable",
    "no_video",
    "too_large",
    "bad_address",
    "wrong_password",
    "unreachable",
    "certificate_changed",
]


class SourceError(UserError):
    """A source cannot be opened or read. `code` classifies the cause, and the message describes it."""

    def __init__(self, message: str, code: SourceErrorCode = "unreadable") -> None:
        super().__init__(message)
        self.code = code


class Frame(Protocol):
    """One frame in display orientation with square pixels. Its pixels are converted only on request."""

    @property
    def time_s(self) -> float:
        """Media time, measured from the first frame."""

    @property
    def size(self) -> tuple[int, int]:
        """Displayed width and height in pixels."""

    @property
    def is_discontinuity(self) -> bool:
        """Whether a seek, timestamp jump or corruption precedes this frame, so detectors must reset."""

    def to_gray(self, max_size_px: int) -> Image:
        """Return the luma, downscaled so that no side exceeds `max_size_px`. Never upscales."""

    def to_rgb(self, max_size_px: int) -> Image:
        """Return an RGB image, downscaled as by `to_gray`."""


class VideoSource(Protocol):
    """An open file, recording, network stream or webcam. As a context manager, it closes on exit.

    Read and close it on one thread: closing a PyAV container during a read crashes the process.
    """

    name: str
    """Display name, without a password."""
    is_live: bool
    """Whether frames arrive in real time. A live source never ends: it raises SourceError."""

    @abstractmethod
    def read_frames(self) -> Iterator["VideoFrame"]:
        """Yield frames with strictly increasing times. They stay valid after `close`."""

    @abstractmethod
    def close(self) -> None:
        """Release the file, connection or device. May be called more than once."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SeekableSource(VideoSource, Protocol):
    """A stored source that can be read from any position. Each read invalidates earlier iterators."""

    header_duration_s: float | None
    """Duration according to a container header, or None if there is none."""
    read_report: "ReadReport"
    """Corruption and truncation that were found since the last seek."""

    @property
    @abstractmethod
    def duration_s(self) -> float:
        """Duration of the video. The first access may demux the entire file."""

    @abstractmethod
    def read_frames(self, start_s: float = 0.0, end_s: float = math.inf) -> Iterator["VideoFrame"]:
        """Yield the frame that is displayed at `start_s`, then those before `end_s`.

        After a seek, the first frame is a discontinuity. A `start_s` past the end gives the last frame.
        """

    @abstractmethod
    def find_keyframe_before(self, time_s: float) -> float:
        """Return the time of the last keyframe at or before `time_s`. A seek to it decodes one frame."""
