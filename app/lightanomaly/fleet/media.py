"""Console-side fetching of previews, incident snapshots and clips. Media is transferred only on request."""

import contextlib
import io
import math
import queue
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import PIL.Image

from lightanomaly.fleet import protocol
from lightanomaly.fleet.node_state import qualify_camera_id, split_camera_id
from lightanomaly.fleet.transport import FleetTransport
from lightanomaly.live.api.snapshots import ModelInputPreview, PreviewImage, ScoreHistory
from lightanomaly.utils.atomic_write import open_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.detections import Image

_PREVIEW_INTERVAL_S, _DETAIL_PREVIEW_INTERVAL_S = 0.5, 0.2
_IDLE_TIMEOUT_S = 2.0
"""A preview that the window has not read for this long is no longer requested."""
_RETRY_INTERVAL_S = 3.0
"""Delay before an unanswered preview or snapshot request is repeated."""
_RESPONSE_TIMEOUT_S = 5.0
"""Age at which a preview is stale, and the timeout of one clip chunk."""
_MAX_PIXELS = 4096 * 4096
"""Largest JPEG accepted from a node, which bounds the memory needed to decode it."""
_MAX_CACHED_CLIP_COUNT = 50


def decode_jpeg(jpeg: bytes) -> Image | None:
    """Decode `jpeg` to RGB; None if it is empty.

    Raises:
        ValueError: It is not a JPEG, or exceeds `_MAX_PIXELS`. The size is checked before decoding.
    """
    if not jpeg:
        return None
    try:
        with PIL.Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            if image.width * image.height > _MAX_PIXELS:
                raise ValueError(f"JPEG of {image.width}x{image.height} exceeds {_MAX_PIXELS} pixels")
            return np.array(image.convert("RGB"))
    except (OSError, PIL.Image.DecompressionBombError):
        raise ValueError("the payload is not a valid JPEG") from None


@dataclass
class _RemotePreview:
    """Latest preview data of one remote camera. Times are `time.monotonic()` values."""

    max_size_px: int = 320
    accessed_at: float = -math.inf
    detail_accessed_at: float = -math.inf
    requested_at: float = -math.inf
    received_at: float = -math.inf
    image: PreviewImage | None = None
    input_preview: ModelInputPreview = field(default_factory=ModelInputPreview)
    score_history: ScoreHistory = field(default_factory=ScoreHistory)


class PreviewFetcher:
    """Polls nodes for previews, one request in flight per camera, so a slow link builds no backlog."""

    def __init__(self, transport: FleetTransport, console_id: str) -> None:
        self._transport, self._console_id = transport, console_id
        self._previews: dict[str, _RemotePreview] = {}

    def get_preview(self, camera_id: str, max_size_px: int | None = None) -> _RemotePreview:
        """Return the cached preview, empty if stale, and mark the camera as in use. Called on the GUI thread.

        Args:
            max_size_px: Longer side of the image. None requests the model inputs and score history instead.
        """
        now = time.monotonic()
        preview = self._previews.setdefault(camera_id, _RemotePreview(accessed_at=now))
        preview.accessed_at = now
        if max_size_px is None:
            preview.detail_accessed_at = now
        else:
            preview.max_size_px = min(max(max_size_px, 16), protocol.MAX_PREVIEW_SIZE_PX)
        return preview if now - preview.received_at < _RESPONSE_TIMEOUT_S else _RemotePreview()

    def send_due_requests(self, reachable_nodes: set[str], now: float) -> None:
        """Request the previews that are due, and evict those of idle cameras and unreachable nodes."""
        for camera_id, preview in list(self._previews.items()):
            node, local_id = split_camera_id(camera_id)
            needs_detail = now - preview.detail_accessed_at < _IDLE_TIMEOUT_S
            interval_s = _DETAIL_PREVIEW_INTERVAL_S if needs_detail else _PREVIEW_INTERVAL_S
            if now - preview.accessed_at > _IDLE_TIMEOUT_S or node not in reachable_nodes:
                del self._previews[camera_id]
            elif now - preview.requested_at >= (
                interval_s if preview.received_at >= preview.requested_at else _RETRY_INTERVAL_S
            ):
                preview.requested_at = now
                request = protocol.PreviewRequest(
                    console=self._console_id,
                    camera_id=local_id,
                    side=preview.max_size_px,
                    detail=needs_detail,
                )
                self._transport.send_request(node, request)

    def handle_response(self, node: str, response: protocol.PreviewResponse, now: float) -> None:
        """Decode and cache a preview. Raises ValueError for an invalid JPEG."""
        if preview := self._previews.get(qualify_camera_id(node, response.camera_id)):
            rgb = decode_jpeg(response.picture)
            preview.image = None if rgb is None else PreviewImage(rgb, response.time)
            preview.input_preview, preview.score_history = (
                ModelInputPreview(decode_jpeg(response.sg3i), decode_jpeg(response.patch)),
                response.curve,
            )
            preview.received_at = now


class MediaDownloader:
    """Downloads incident snapshots and clips from nodes."""

    def __init__(self, transport: FleetTransport, console_id: str) -> None:
        self._transport, self._console_id = transport, console_id
        self._response_queues: dict[str, queue.SimpleQueue[protocol.ChunkResponse]] = {}
        self._snapshot_request_times: dict[str, float] = {}

    def request_snapshot(self, node: str, incident_id: str) -> None:
        """Request a snapshot without blocking. The response's `request` field is `incident_id`."""
        now = time.monotonic()
        self._snapshot_request_times = {
            key: requested_at
            for key, requested_at in list(self._snapshot_request_times.items())
            if now - requested_at < _RETRY_INTERVAL_S
        }
        if incident_id not in self._snapshot_request_times:
            self._snapshot_request_times[incident_id] = now
            request = protocol.ChunkRequest(
                console=self._console_id, id=incident_id, incident_id=incident_id, what="picture"
            )
            self._transport.send_request(node, request)

    def handle_chunk(self, chunk: protocol.ChunkResponse) -> bool:
        """Pass `chunk` to the clip download that awaits it. Return False if there is none."""
        if responses := self._response_queues.get(chunk.request):
            responses.put(chunk)
        return responses is not None

    def fetch_clip(self, node: str, incident_id: str, path: Path) -> Path | None:
        """Download a clip to `path` atomically, and evict the oldest cached clips. Blocks.

        Returns:
            `path`, or None if the node has no clip or the clip changed size during the download.
        """
        try:
            with open_atomically(path) as file:
                size = (chunk := self._fetch_chunk(node, incident_id, 0)).size
                while file.write(chunk.data) and file.tell() < size:
                    chunk = self._fetch_chunk(node, incident_id, file.tell())
                if not size or (file.tell(), chunk.size) != (size, size):
                    raise EOFError  # Discards the incomplete file.
        except EOFError:
            return None
        except OSError as error:
            raise UserError(f"Cannot save the clip in {path.parent}: {error.strerror}") from None
        with contextlib.suppress(OSError):
            for oldest_clip in sorted(path.parent.iterdir(), key=lambda clip: clip.stat().st_mtime)[
                :-_MAX_CACHED_CLIP_COUNT
            ]:
                oldest_clip.unlink()
        return path

    def _fetch_chunk(self, node: str, incident_id: str, offset: int) -> protocol.ChunkResponse:
        request = protocol.ChunkRequest(
            console=self._console_id, incident_id=incident_id, what="clip", offset=offset
        )
        responses = self._response_queues[request.id] = queue.SimpleQueue()
        try:
            for _ in range(3):
                self._transport.send_request(node, request)
                with contextlib.suppress(queue.Empty):
                    return responses.get(timeout=_RESPONSE_TIMEOUT_S)
        finally:
            del self._response_queues[request.id]
        raise UserError(f"Node {node} stopped answering, so the clip cannot be fetched now")
