"""Enumeration and capture of local webcams through OpenCV."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2

from lightanomaly.video.frame import VideoFrame, check_frame_size
from lightanomaly.video.packets import CodecParameters, EncodedPacket, PacketSink
from lightanomaly.video.source import SourceError, VideoSource
from lightanomaly.video.stream.timestamps import TimestampEstimator

_CAPTURE_BACKEND = {"win32": cv2.CAP_MSMF, "darwin": cv2.CAP_AVFOUNDATION}.get(sys.platform, cv2.CAP_V4L2)


@dataclass(frozen=True, slots=True)
class Webcam:
    """A connected capture device."""

    name: str
    address: str
    """Stable address for the settings. `index` changes when other devices are connected."""
    index: int


def list_webcams() -> list[Webcam]:
    """Return the connected webcams."""
    from cv2_enumerate_cameras import enumerate_cameras

    stable_paths = {str(link.resolve()): str(link) for link in Path("/dev/v4l/by-id").glob("*")}
    return [
        Webcam(
            device_info.name,
            f"webcam:{stable_paths.get(str(device_info.path)) or device_info.path or device_info.name}",
            device_info.index,
        )
        for device_info in enumerate_cameras(_CAPTURE_BACKEND)
    ]


def find_webcam(address: str) -> Webcam:
    """Return the webcam that `address` names by path, name or index. Raises SourceError if there is none."""
    requested_device = address.partition(":")[2] if address.lower().startswith("webcam") else address
    webcams = list_webcams()
    for webcam in webcams:
        device = webcam.address.partition(":")[2]
        if (
            requested_device in ("", device, webcam.name, str(webcam.index))
            or Path(requested_device).resolve() == Path(device).resolve()
        ):
            return webcam
    webcam_list = ", ".join(f"{webcam.index} ({webcam.name})" for webcam in webcams)
    raise SourceError(
        f"no such webcam: there is {webcam_list}" if webcam_list else "no webcam is connected", "missing"
    )


class WebcamSource(VideoSource):
    """`VideoSource` for a webcam, timed by arrival. Raw frames are JPEG-encoded for `on_packet`."""

    is_live = True

    def __init__(self, address: str, on_packet: PacketSink | None = None) -> None:
        webcam = find_webcam(address)
        self.name = webcam.name
        self._on_packet = on_packet
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._capture = cv2.VideoCapture(webcam.index, _CAPTURE_BACKEND)
        if not self._capture.isOpened():
            raise SourceError("the webcam is in use by another program, or access is denied", "unreachable")

    def close(self) -> None:
        """Release the capture device."""
        self._capture.release()

    def read_frames(self) -> Iterator[VideoFrame]:
        """Yield frames until the device fails, which raises SourceError."""
        estimator, codec_parameters = TimestampEstimator(), CodecParameters()
        while True:
            requested_at_s = time.monotonic()
            has_frame, image = self._capture.read()
            if not has_frame:
                raise SourceError("the webcam stopped sending: it may be unplugged", "unreachable")
            check_frame_size(*image.shape[1::-1])
            arrival_s = time.monotonic()
            estimate = estimator.estimate_timestamp(None, arrival_s, arrival_s - requested_at_s)
            if self._on_packet:
                jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
                self._on_packet(EncodedPacket(jpeg.tobytes(), estimate.time_s, True, codec_parameters))
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            yield VideoFrame(frame, estimate.time_s, estimate.is_discontinuity, arrival_s=arrival_s)
