"""Turns buffered packets into a verified MP4, from the main stream if it covers the incident."""

import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from lightanomaly.incidents.models import ClipState, ClipStream
from lightanomaly.settings.schema import ClipSettings
from lightanomaly.video.clip_verification import (
    compute_frame_checksum,
    count_decoded_frames,
    has_missing_frames,
    remux_verified,
)
from lightanomaly.video.encoding import encode_h264, encode_jpeg
from lightanomaly.video.packets import EncodedPacket, decode_packets
from lightanomaly.video.sound_track import AudioPacket, add_sound_track
from lightanomaly.video.stream_alignment import align_streams, select_packets
from lightanomaly.vision.detections import Image
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_ENCODED_SIZE_PX = 1280
_MAIN_STREAM_SIZE_PX = 1920
"""Longer side of the main stream's snapshots and re-encoded clips, which bounds their encoding time."""
_MAX_LEAD_SHORTFALL_S = 5.0
"""The main stream connects after the sub-stream, so it may start this much later and still be used."""
_MAX_END_SHORTFALL_S = 1.0
_MAX_PACKET_GAP_S = 2.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PendingClip:
    """Packets of a clip that is not yet encoded. `alarm_time_s` is on the packets' timeline."""

    incident_id: str
    alarm_time_s: float
    packets: list[EncodedPacket]
    privacy_zones: tuple[Zone, ...]
    state: ClipState = "recording"
    settings: ClipSettings = field(default_factory=ClipSettings)
    audio_packets: list[AudioPacket] = field(default_factory=list)
    main_clip: "PendingClip | None" = None
    """The same incident in the camera's main stream."""
    fallback_cause: str = ""
    """Why a camera with a main stream has no `main_clip`."""

    @property
    def can_remux(self) -> bool:
        """Whether the packets can be copied into an MP4 without re-encoding."""
        return bool(self.packets) and self.packets[0].codec_parameters.can_remux and not self.privacy_zones

    @property
    def lead_s(self) -> float:
        """Duration of the video before the alarm, up to the configured one."""
        return min(self.settings.before_s, self.alarm_time_s - self.packets[0].time_s)

    @property
    def tail_s(self) -> float:
        """Duration of the video after the alarm, up to the configured one."""
        return min(self.settings.after_s, max(packet.time_s for packet in self.packets) - self.alarm_time_s)


@dataclass(frozen=True, slots=True)
class EncodedClip:
    """Result of encoding a clip."""

    incident_id: str
    state: ClipState
    mp4_data: bytes | None = None
    """MP4 file contents, or None if no video could be produced."""
    alarm_offset_s: float = 0.0
    """Time of the alarm from the start of the video."""
    stream: ClipStream | None = None
    fallback_cause: str | None = None
    jpeg: bytes | None = None
    """A snapshot that replaces the incident's."""


class _UnusableStreamError(Exception):
    """The main stream cannot replace the sub-stream. The message completes "The main stream ..."."""


def encode_clip(clip: PendingClip) -> EncodedClip:
    """Encode `clip.main_clip` or, if it is absent or inferior, `clip` with the cause."""
    cause = clip.fallback_cause
    if clip.main_clip:
        try:
            return _encode_main_clip(clip.main_clip, clip)
        except _UnusableStreamError as error:
            cause = f"The main stream {error}"
        except Exception:
            _log.exception("Cannot encode the main stream of incident %s", clip.incident_id)
            cause = "The main stream could not be encoded"
    encoded_clip = _encode_packets(clip, _ENCODED_SIZE_PX)
    return replace(encoded_clip, stream="sub", fallback_cause=cause) if cause else encoded_clip


def _encode_main_clip(main_clip: PendingClip, sub_clip: PendingClip) -> EncodedClip:
    """Align the main stream with the alarm and encode it. Raises _UnusableStreamError."""
    if not main_clip.packets:
        raise _UnusableStreamError("sent no keyframe")
    zones = tuple({*main_clip.privacy_zones, *sub_clip.privacy_zones})
    alignment = align_streams(
        sub_clip.packets, sub_clip.alarm_time_s, main_clip.packets, main_clip.alarm_time_s
    )
    alarm_time_s, settings = main_clip.alarm_time_s + alignment.delay_s, sub_clip.settings
    packets = select_packets(
        main_clip.packets, alarm_time_s - settings.before_s, alarm_time_s + settings.after_s
    )
    clip = replace(
        main_clip, alarm_time_s=alarm_time_s, packets=packets, privacy_zones=zones, settings=settings
    )
    _validate_coverage(clip, sub_clip)
    if zones and not alignment.has_same_view:
        raise _UnusableStreamError("shows another view than the one on which the privacy zones were drawn")
    is_complete = clip.tail_s >= settings.after_s - 1e-3 or sub_clip.state == "whole"
    encoded_clip = _encode_packets(
        replace(clip, state="whole" if is_complete else "partial"), _MAIN_STREAM_SIZE_PX
    )
    if not encoded_clip.mp4_data or (sub_clip.state == "whole" and encoded_clip.state != "whole"):
        raise _UnusableStreamError("had frames that cannot be decoded")
    return replace(encoded_clip, stream="main", jpeg=_encode_snapshot(clip))


def _validate_coverage(main_clip: PendingClip, sub_clip: PendingClip) -> None:
    """Raise _UnusableStreamError if the main stream lacks video that the sub-stream has."""
    if not main_clip.packets:
        raise _UnusableStreamError("did not cover the alarm")
    if not sub_clip.packets:
        return
    if main_clip.lead_s < max(0.0, sub_clip.lead_s - _MAX_LEAD_SHORTFALL_S):
        raise _UnusableStreamError("did not cover the time before the alarm")
    if main_clip.tail_s < max(
        0.0, sub_clip.tail_s - _MAX_END_SHORTFALL_S * (sub_clip.state != "whole") - 1e-3
    ):
        raise _UnusableStreamError("stopped before the end of the clip")
    if _measure_longest_gap_s(main_clip) > _measure_longest_gap_s(sub_clip) + _MAX_PACKET_GAP_S:
        raise _UnusableStreamError("had a gap")


def _measure_longest_gap_s(clip: PendingClip) -> float:
    times_s = sorted(packet.time_s for packet in clip.packets)
    return max((next_s - previous_s for previous_s, next_s in pairwise(times_s)), default=0.0)


def _encode_snapshot(clip: PendingClip) -> bytes | None:
    """Return the masked frame that is nearest to the alarm as JPEG."""
    frames = decode_packets(select_packets(clip.packets, clip.alarm_time_s, clip.alarm_time_s + 0.3))
    frame = min(frames, key=lambda item: abs(item.time_s - clip.alarm_time_s), default=None)
    if frame is None:
        return None
    return encode_jpeg(apply_privacy_masks(frame.to_rgb(_MAIN_STREAM_SIZE_PX), clip.privacy_zones))


def _encode_packets(clip: PendingClip, max_size_px: int) -> EncodedClip:
    """Remux or else re-encode the clip. It stays `whole` only if it decodes to a frame for every packet."""
    if not clip.packets:
        return EncodedClip(clip.incident_id, clip.state)
    video = io.BytesIO()
    frame_times_s = _remux_clip(clip, video) if clip.can_remux else []
    if not frame_times_s:
        frame_times_s = _reencode_clip(clip, video := io.BytesIO(), max_size_px)
    if not frame_times_s:
        return EncodedClip(clip.incident_id, clip.state)
    is_incomplete = clip.state == "whole" and has_missing_frames(clip.packets, frame_times_s)
    return EncodedClip(
        clip.incident_id,
        "partial" if is_incomplete else clip.state,
        add_sound_track(video.getvalue(), clip.audio_packets, frame_times_s[0], frame_times_s[-1]),
        max(0.0, clip.alarm_time_s - frame_times_s[0]),
    )


def _remux_clip(clip: PendingClip, video: io.BytesIO) -> list[float]:
    """Copy the packets into `video`. Return the times of its frames, or none if it fails verification."""
    frames = [
        (frame.time_s, compute_frame_checksum(frame))
        for frame in decode_packets(clip.packets)
        if frame.time_s > clip.packets[0].time_s - 1e-4
    ]
    is_verified = remux_verified(clip.packets, video, [checksum for _, checksum in frames])
    return [time_s for time_s, _ in frames] if is_verified else []


def _reencode_clip(clip: PendingClip, video: io.BytesIO, max_size_px: int) -> list[float]:
    """Encode masked frames into `video`. Return their times, or none if it fails verification."""
    frame_times_s = []

    def iter_images() -> Iterator[tuple[float, Image]]:
        for frame in decode_packets(clip.packets):
            frame_times_s.append(frame.time_s)
            yield frame.time_s, apply_privacy_masks(frame.to_rgb(max_size_px), clip.privacy_zones)

    return frame_times_s if encode_h264(iter_images(), video) == count_decoded_frames(video) else []
