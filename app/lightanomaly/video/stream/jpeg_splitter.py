"""Finds the JPEG images in a byte stream by their markers. Cameras' multipart headers are unreliable."""

import re
from collections.abc import Iterable, Iterator

JPEG_START = b"\xff\xd8\xff"
MAX_IMAGE_BYTES = 32 * 2**20
_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
"""Any marker that cannot occur inside entropy-coded data."""
_START_OF_IMAGE, _END_OF_IMAGE = 0xD8, 0xD9


def split_jpeg_images(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each image as soon as it is complete. One that lacks its end marker ends at the next image."""
    buffer = bytearray()
    offset = 0  # Where the search for a marker resumes; 0 outside an image.
    for chunk in chunks:
        buffer += chunk
        while True:
            if not offset:
                if (start := buffer.find(JPEG_START)) < 0:
                    del buffer[:-2]
                    break
                del buffer[:start]
                offset = 2
            if not (marker := _MARKER_PATTERN.search(buffer, offset)):
                offset = max(offset, len(buffer) - 1)
                break
            offset, end = marker.span()
            if (code := buffer[offset + 1]) in (_START_OF_IMAGE, _END_OF_IMAGE):
                end = end if code == _END_OF_IMAGE else offset
                yield bytes(buffer[:end])
                del buffer[:end]
                offset = 0
            elif len(buffer) < end + 2:
                break
            else:  # Skip the segment, which may hold a thumbnail with markers of its own.
                offset = end + int.from_bytes(buffer[end : end + 2])
        if len(buffer) > MAX_IMAGE_BYTES:
            buffer.clear()
            offset = 0
