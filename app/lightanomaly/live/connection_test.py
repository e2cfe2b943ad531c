"""Tests a camera connection: captures one frame, or measures what the stream delivers."""

from collections.abc import Callable

from lightanomaly.live.credentials import resolve_edited_url
from lightanomaly.settings.schema import Camera
from lightanomaly.utils.url import Url
from lightanomaly.video.factory import open_source
from lightanomaly.video.stream.login_backoff import allow_login_attempt
from lightanomaly.video.stream.properties import StreamMeter, StreamProperties
from lightanomaly.vision.detections import Image

_PREVIEW_SIZE_PX = 1280
_MIN_MEASUREMENT_S, _MAX_MEASUREMENT_S = 2.0, 6.0


def capture_test_image(source: str, password: str | None = None, camera: Camera | None = None) -> Image:
    """Connect to `source` and return its first frame as RGB, without privacy masks. Blocks for seconds.

    Args:
        source: Camera URL, possibly with a redacted password.
        password: Replaces the password in `source`.
        camera: Camera whose stored credentials fill the redacted parts.
    """
    url = resolve_edited_url(source, camera, password)
    allow_login_attempt(Url.parse(url))
    with open_source(url) as video_source:
        return next(video_source.read_frames()).to_rgb(_PREVIEW_SIZE_PX)


def measure_stream(
    source: str, password: str | None, camera: Camera | None, should_stop: Callable[[], bool]
) -> tuple[tuple[int, int], StreamProperties]:
    """Read `source` for 2 to 6 s, and return its frame size and properties. See `capture_test_image`."""
    meter = StreamMeter()
    with open_source(resolve_edited_url(source, camera, password), meter.add_packet) as video_source:
        frames = video_source.read_frames()
        start_s = (frame := next(frames)).time_s
        for frame in frames:
            duration_s = _MIN_MEASUREMENT_S if meter.has_keyframe_interval else _MAX_MEASUREMENT_S
            if frame.time_s - start_s > duration_s or should_stop():
                break
        return frame.size, meter.properties
