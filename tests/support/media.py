"""Generators of small test videos in recorder formats, in which each frame encodes its own number."""

import shutil
import struct
import subprocess
from datetime import datetime, timedelta

import av
import numpy as np
import pytest

FRAME_RATE = 25
H264_OPTIONS = (
    "-c:v",
    "libx264",
    "-preset",
    "veryfast",
    "-pix_fmt",
    "yuv420p",
    "-g",
    FRAME_RATE,
    "-sc_threshold",
    0,
)
H265_OPTIONS = (
    "-c:v",
    "libx265",
    "-preset",
    "ultrafast",
    "-pix_fmt",
    "yuv420p",
    "-x265-params",
    "log-level=0:keyint=25",
)
_BIT_COUNT = 10


@pytest.fixture(scope="session")
def needs_ffmpeg(require):
    """Require the `ffmpeg` executable."""
    require(shutil.which("ffmpeg"), "ffmpeg")


def run_ffmpeg(*arguments, stdin_bytes=b""):
    """Run ffmpeg with `arguments`, and return the last one, which is the output path."""
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments[:-1]), f"file:{arguments[-1]}"]
    subprocess.run(command, check=True, input=stdin_bytes)
    return arguments[-1]


def render_numbered_image(number):
    """Return a 160×96 gray image: `number` in binary in the top half, above a moving texture."""
    image = np.roll(np.random.default_rng(0).integers(60, 200, (96, 160), np.uint8), number, axis=1)
    image[:48] = np.repeat([255 * (number >> bit & 1) for bit in range(_BIT_COUNT)], 160 // _BIT_COUNT)
    return image


def read_frame_number(frame):
    """Decode the number that `render_numbered_image` drew in `frame`."""
    gray = frame.to_gray(160)
    row = gray[len(gray) // 4]
    return sum(int(row[round((bit + 0.5) * len(row) / _BIT_COUNT)] > 127) << bit for bit in range(_BIT_COUNT))


def write_numbered_video(path, *options, seconds=4, rate=FRAME_RATE):
    """Encode numbered frames to `path` with the ffmpeg output `options`; H.264 by default."""
    stdin_bytes = b"".join(render_numbered_image(number).tobytes() for number in range(round(seconds * rate)))
    source = ("-f", "rawvideo", "-pix_fmt", "gray", "-s", "160x96", "-r", rate, "-i", "-")
    return run_ffmpeg(*source, *(options or H264_OPTIONS), path, stdin_bytes=stdin_bytes)


def wrap_as_dav(raw_path, path, start_time=datetime(2026, 3, 1, 23, 59, 58)):
    """Wrap a raw H.264 file of 25 frames per second in Dahua's DAV container."""
    with av.open(str(raw_path)) as container, path.open("wb") as file:
        stream = container.streams.video[0]
        extension = struct.pack("<B3xHH", 0x82, stream.width, stream.height) + bytes([0x81, 0, 8, FRAME_RATE])
        for number, packet in enumerate(p for p in container.demux(stream) if p.size):
            millisecond = number * 1000 // FRAME_RATE
            timestamp = start_time + timedelta(milliseconds=millisecond)
            day = (timestamp.year - 2000) << 9 | timestamp.month << 5 | timestamp.day
            date = day << 17 | timestamp.hour << 12 | timestamp.minute << 6 | timestamp.second
            length = 24 + len(extension) + packet.size + 8
            frame_type = 0xFD if packet.is_keyframe else 0xFC
            header = struct.pack(
                "<B3xIIIHBx", frame_type, number, length, date, millisecond % 65536, len(extension)
            )
            file.write(b"DHAV" + header + extension + bytes(packet) + b"dhav" + struct.pack("<I", length))
    return path


def corrupt_file(path, start_fraction=0.5, length_fraction=0.1):
    """Overwrite part of the file with zeros, as a bad disk sector or a failed copy does."""
    data = bytearray(path.read_bytes())
    start, length = int(len(data) * start_fraction), int(len(data) * length_fraction)
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    return path


def truncate_file(path, keep_fraction=0.6):
    """Keep only the first `keep_fraction` of the file."""
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep_fraction)])
    return path
