"""Conversion of a video to LightAnomalyNet's stacked grayscale three-channel images (SG3Is)."""

from collections.abc import Iterable, Iterator

from lightanomaly.inference.bundle import InputParameters
from lightanomaly.video.source import Frame
from lightanomaly.vision.detections import Image
from lightanomaly.vision.sampling import FrameHistory, get_tick_index
from lightanomaly.vision.sg3i import build_latest_sg3i

LIGHTANOMALYNET_INPUT = InputParameters(interval_s=0.1, frame_side=320, patch_side=75, window_s=0.8)


def generate_sg3is(
    frames: Iterable[Frame], parameters: InputParameters = LIGHTANOMALYNET_INPUT
) -> Iterator[tuple[float, Image]]:
    """Yield (media time of the middle frame, SG3I) for each sampling tick."""
    interval_s = parameters.interval_s
    history, previous_tick, previous_shape = FrameHistory(2 * interval_s), None, None
    for frame in frames:
        tick = get_tick_index(frame.time_s, interval_s)
        if tick == previous_tick and not frame.is_discontinuity:
            continue
        gray = frame.to_gray(parameters.frame_side)
        if frame.is_discontinuity or gray.shape != previous_shape:
            history = FrameHistory(2 * interval_s)
        previous_tick, previous_shape = tick, gray.shape
        history.add_frame(frame.time_s, gray)
        if len(history) > 1:
            yield history.get_frame_at_lag(interval_s)[0], build_latest_sg3i(history, interval_s)
