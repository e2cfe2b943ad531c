"""Finds which channels of a recorder deliver video, and takes a picture from each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.login_backoff import allow_login_attempt, require_reachable
from lightanomaly.video.stream.recorder_channels import Channel, Recorder, list_channels
from lightanomaly.video.stream.recorder_makes import ADDRESS_TEMPLATES
from lightanomaly.video.stream.source import StreamSource
from lightanomaly.vision.detections import Image

_CONCURRENT_PROBE_COUNT = 4
_MAX_GAP_CHANNEL_COUNT = 16
"""A template's search ends after this many absent channels beyond the last one that was found."""
_MAX_FIRST_CHANNEL_NUMBER = 40
"""A hybrid recorder numbers its network channels after up to 32 analog ones."""
_THUMBNAIL_SIZE_PX = 320


class ChannelProbe(NamedTuple):
    """A channel with its picture and frame size, or with the error of its connection."""

    channel: Channel
    thumbnail: Image | None = None
    size: tuple[int, int] | None = None
    error: SourceError | None = None


def probe_recorder(recorder: Recorder, should_stop: Callable[[], bool]) -> Iterator[ChannelProbe]:
    """Yield the channels of `recorder` in order. Those of a template are omitted unless they work.

    Raises:
        SourceError: The recorder is unreachable, refuses the login or has no channel.
    """
    channels, is_template = list_channels(recorder), recorder.make in ADDRESS_TEMPLATES
    first_error = SourceError("it offers no video stream", "no_video")
    end_index = _MAX_FIRST_CHANNEL_NUMBER if is_template else len(channels)
    has_channel = False
    if channels:
        allow_login_attempt(channels[0].url)
    for index, probe in enumerate(_probe_channels(channels)):
        error = probe.error
        if error and not has_channel:
            first_error = first_error if index else error
            if error.code == "wrong_password" or (is_template and error.code == "unreadable"):
                raise error
            if is_template and error.code == "unreachable":
                require_reachable(probe.channel.url)  # Otherwise only this channel does not answer.
        if not (error and is_template):
            has_channel |= not error
            end_index = index + 1 + _MAX_GAP_CHANNEL_COUNT if is_template else end_index
            yield probe
        is_template_rejected = is_template and error and error.code == "wrong_password"
        if should_stop() or index + 1 >= end_index or is_template_rejected:
            break
    if not has_channel:
        raise first_error


def _probe_channels(channels: list[Channel]) -> Iterator[ChannelProbe]:
    """Probe the first channel alone, so that a wrong password is refused once. Then probe in batches."""
    yield from map(_probe_channel, channels[:1])
    with ThreadPoolExecutor(_CONCURRENT_PROBE_COUNT) as executor:
        for start in range(1, len(channels), _CONCURRENT_PROBE_COUNT):
            yield from executor.map(_probe_channel, channels[start : start + _CONCURRENT_PROBE_COUNT])


def _probe_channel(channel: Channel) -> ChannelProbe:
    """Read one frame. A channel without a sub-stream is analyzed on its main stream."""
    try:
        with StreamSource(channel.url.text) as source:
            frame = next(source.read_frames())
            return ChannelProbe(channel, frame.to_rgb(_THUMBNAIL_SIZE_PX), frame.size)
    except SourceError as error:
        if error.code != "no_video" or not channel.main_url:
            return ChannelProbe(channel, error=error)
    main_url = channel.main_url.replace_login(channel.url.user, channel.url.password)
    return _probe_channel(Channel(channel.name, main_url))
