"""Buffers one stream's recent packets, and collects those of each open clip."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from lightanomaly.incidents.clip_encoding import PendingClip
from lightanomaly.settings.schema import ClipSettings
from lightanomaly.video.packets import EncodedPacket
from lightanomaly.video.parameter_sets import ParameterSetTracker
from lightanomaly.video.sound_track import AudioPacket
from lightanomaly.vision.zones import Zone

_ANALYSIS_DELAY_S = 7.0
"""Extra buffered video, because an alarm is raised after its frame has been analyzed and verified."""
_MAX_BUFFER_BYTES = 96 * 2**20
"""Per-stream limit, for streams with a high bit rate or rare keyframes."""


class PreEventBuffer:
    """Ring buffer of one stream's recent GOPs. The reader adds packets; analysis threads start clips."""

    def __init__(self, submit_clip: Callable[[PendingClip], None], margin_s: float = 0.0) -> None:
        """`margin_s` extends each clip at both ends, for a stream whose alarm time is approximate."""
        self._submit_clip, self._margin_s = submit_clip, margin_s
        self.settings = ClipSettings()
        """Applies to clips that start later."""
        self._lock = threading.Lock()
        self._gops: deque[list[EncodedPacket]] = deque()
        self._audio_packets: deque[AudioPacket] = deque()
        self._buffered_bytes = 0
        self._open_clips: list[PendingClip] = []
        self._is_connected = False
        self._parameter_sets = ParameterSetTracker()
        self._privacy_zones: tuple[Zone, ...] = ()

    @property
    def is_connected(self) -> bool:
        """Whether a packet has arrived since the last `end_connection`."""
        return self._is_connected

    def set_zones(self, zones: tuple[Zone, ...]) -> None:
        """Set the privacy zones. An open clip keeps every zone that was active during its recording."""
        with self._lock:
            self._privacy_zones = tuple(zone for zone in zones if zone.kind == "privacy")
            self._open_clips = [
                replace(clip, privacy_zones=tuple({*clip.privacy_zones, *self._privacy_zones}))
                for clip in self._open_clips
            ]

    def add_packet(self, packet: EncodedPacket) -> None:
        """Buffer a packet, append it to open clips and submit those that are complete."""
        with self._lock:
            if not self._is_connected:
                self._gops.clear()
                self._audio_packets.clear()
                self._buffered_bytes, self._is_connected = 0, True
                self._parameter_sets = ParameterSetTracker()
            packet = self._parameter_sets.complete_packet(packet)
            if packet.is_keyframe:
                self._gops.append([])
                start_s = packet.time_s - self.settings.before_s - _ANALYSIS_DELAY_S
                while len(self._gops) > 1 and self._gops[1] and self._gops[1][0].time_s < start_s:
                    self._drop_oldest_gop()
            if self._gops:
                self._gops[-1].append(packet)
                self._buffered_bytes += len(packet.data)
            while self._buffered_bytes > _MAX_BUFFER_BYTES:
                self._drop_oldest_gop()
            for clip in list(self._open_clips):
                if clip.packets or packet.is_keyframe:
                    clip.packets.append(packet)
                if packet.time_s >= clip.alarm_time_s + clip.settings.after_s + self._margin_s:
                    self._open_clips = [item for item in self._open_clips if item is not clip]
                    self._submit_clip(replace(clip, state="whole"))

    def add_audio_packet(self, packet: AudioPacket) -> None:
        """Buffer audio for as long as the video, and append it to open clips."""
        with self._lock:
            if not (self._is_connected and self._gops):
                return
            self._audio_packets.append(packet)
            while self._audio_packets and self._audio_packets[0].time_s < self._gops[0][0].time_s - 1:
                self._audio_packets.popleft()
            for clip in self._open_clips:
                clip.audio_packets.append(packet)

    def start_clip(self, incident_id: str, alarm_time_s: float) -> None:
        """Open a clip around `alarm_time_s`, which is on the packets' timeline."""
        with self._lock:
            start_s = alarm_time_s - self.settings.before_s - self._margin_s
            first_gop_index = sum(gop[0].time_s <= start_s for gop in self._gops) - 1
            packets = [packet for gop in list(self._gops)[max(first_gop_index, 0) :] for packet in gop]
            clip = PendingClip(
                incident_id,
                alarm_time_s,
                packets,
                self._privacy_zones,
                settings=self.settings,
                audio_packets=list(self._audio_packets),
            )
            if not self._is_connected:
                self._submit_clip(replace(clip, state="partial"))
                return
            self._open_clips.append(clip)
            if clip.can_remux:
                # Write the pre-event video immediately, in case of a crash or power loss during the event.
                self._submit_clip(
                    replace(clip, packets=list(packets), audio_packets=list(clip.audio_packets))
                )

    def end_connection(self) -> None:
        """Submit all open clips as partial after a disconnect."""
        with self._lock:
            self._is_connected = False
            while self._open_clips:
                self._submit_clip(replace(self._open_clips.pop(0), state="partial"))

    def _drop_oldest_gop(self) -> None:
        self._buffered_bytes -= sum(len(packet.data) for packet in self._gops.popleft())
