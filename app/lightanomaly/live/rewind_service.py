"""Shares the rewind memory among the cameras, and saves rewound video as incidents."""

from lightanomaly.incidents.clip_encoding import PendingClip
from lightanomaly.incidents.clips import ClipWriter
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.rewind import RewindRecording
from lightanomaly.live.capture.reader import LiveReader
from lightanomaly.live.source_manager import SourceManager
from lightanomaly.utils.errors import UserError
from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.vision.kinds import MANUAL
from lightanomaly.vision.zones import apply_privacy_masks

TOTAL_LIMIT_BYTES = 256_000_000
"""Memory of the rewind buffers of all cameras, including those in shards."""
CAMERA_LIMIT_BYTES = 64_000_000
_SNAPSHOT_SIZE_PX = 960


class RewindService:
    """Engine-side operations on the rewind buffers. Thread-safe."""

    def __init__(
        self, source_manager: SourceManager, incident_manager: IncidentManager, clip_writer: ClipWriter
    ) -> None:
        self._source_manager = source_manager
        self._incident_manager = incident_manager
        self._clip_writer = clip_writer
        self.is_enabled = False
        """False without a window, because nothing else reads the buffers."""

    def distribute_memory(self) -> None:
        """Give each live camera an equal share of `TOTAL_LIMIT_BYTES`."""
        readers = [item for item in self._source_manager.readers.values() if isinstance(item, LiveReader)]
        for reader in readers:
            quota_bytes = min(CAMERA_LIMIT_BYTES, TOTAL_LIMIT_BYTES // len(readers))
            reader.source_state.rewind_buffer.limit_bytes = quota_bytes if self.is_enabled else 0

    def get_recording(self, camera_id: str, since: float, until: float) -> RewindRecording | None:
        """Return a camera's buffered video between two `time.time()` values, or None if there is none."""
        reader = self._source_manager.readers.get(camera_id)
        return reader.copy_rewind_recording(since, until) if isinstance(reader, LiveReader) else None

    def save_incident(self, recording: RewindRecording, position_s: float, actor: str) -> Incident:
        """Raise an incident at `position_s` with a clip around it, acknowledged by `actor`.

        Raises:
            UserError: The camera has been removed, or no frame can be decoded at `position_s`.
        """
        config = self._source_manager.get_reader(recording.camera_id).source_state.config
        zones = tuple({*recording.privacy_zones, *(zone for zone in config.zones if zone.kind == "privacy")})
        if (frame := next(recording.open_source().read_frames(position_s), None)) is None:
            raise UserError(f"No frame of {config.camera.name} can be decoded at {position_s:.1f} s")
        parameters = recording.find_gop(position_s).packets[0].codec_parameters
        start_s = recording.find_gop(position_s - config.clip_settings.before_s).packets[0].time_s
        time_s = recording.origin_s + position_s
        gops = [
            gop
            for gop in recording.gops
            if start_s <= gop.packets[0].time_s <= time_s + config.clip_settings.after_s
            and gop.packets[0].codec_parameters is parameters
        ]
        incident = Incident(
            camera_id=recording.camera_id,
            camera_name=config.camera.name,
            kind=MANUAL,
            at=recording.to_datetime(position_s),
            score=1.0,
            media_s=time_s,
            clip="recording",
        )
        jpeg = encode_jpeg(apply_privacy_masks(frame.to_rgb(_SNAPSHOT_SIZE_PX), zones))
        incident = self._incident_manager.create_incident(incident, jpeg)
        self._incident_manager.log_action(actor, "saved as incident", config.camera.name)
        self._incident_manager.acknowledge_incident(incident.id, actor)
        packets = [packet for gop in gops for packet in gop.packets]
        is_thinned = any(gop.is_thinned for gop in gops)
        self._clip_writer.submit_clip(
            PendingClip(incident.id, time_s, packets, zones, "partial" if is_thinned else "whole")
        )
        return self._incident_manager.get_incident(incident.id) or incident
