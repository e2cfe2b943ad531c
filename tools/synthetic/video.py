"""Encodes rendered frames as a video file."""

import math
from collections.abc import Callable
from pathlib import Path

import av

from tools.synthetic.camera import Array


def write_video(
    path: Path,
    render_frame: Callable[[float], Array],
    duration_s: float,
    fps: int = 25,
    crf: int = 20,
    preset: str = "ultrafast",
) -> Path:
    """Write H.264 video of the RGB images that `render_frame(time_s)` returns.

    Width and height must be even.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        options = {"crf": str(crf), "preset": preset, "g": str(2 * fps), "threads": "1"}
        stream = container.add_stream("libx264", rate=fps, options=options)
        stream.height, stream.width = render_frame(0.0).shape[:2]
        for index in range(math.ceil(duration_s * fps)):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(render_frame(index / fps), format="rgb24"))
            )
        container.mux(stream.encode())
    return path
