"""A clip comes from the main stream, aligned and masked, or from the sub-stream with the cause."""

import io
from dataclasses import replace
from functools import cache

import av
import cv2
import numpy as np
import pytest

from lightanomaly.incidents.clip_encoding import encode_clip
from lightanomaly.incidents.clip_recorder import ClipRecorder
from lightanomaly.settings.schema import ClipSettings
from lightanomaly.video.encoding import encode_h264
from lightanomaly.video.packets import CodecParameters, EncodedPacket
from lightanomaly.video.sound_track import AudioClock, AudioPacket, AudioParameters
from lightanomaly.vision.zones import Zone

FRAME_RATE_HZ, DURATION_S, ALARM_TIME_S = 10, 20, 11.0
SUB_WIDTH_PX, MAIN_WIDTH_PX = 128, 256
PRIVACY_ZONE = Zone(kind="privacy", points=((0, 0.7), (1, 0.7), (1, 1), (0, 1)))


@cache
def encode_scene(width_px, seed=0):
    """Return the packets of a block whose horizontal position gives the scene time."""
    background = np.random.default_rng(seed).integers(40, 160, (9, 16, 1), np.uint8).repeat(3, 2)

    def render_image(time_s):
        image, left = cv2.resize(background, (512, 288)), round(time_s * 24)
        image[40:160, left : left + 24] = 255
        return cv2.resize(image, (width_px, width_px * 9 // 16), interpolation=cv2.INTER_AREA)

    times_s = np.arange(DURATION_S * FRAME_RATE_HZ) / FRAME_RATE_HZ
    encode_h264(((time_s, render_image(time_s)) for time_s in times_s), video := io.BytesIO())
    with av.open(io.BytesIO(video.getvalue())) as container:
        parameters = CodecParameters(container.streams.video[0])
        return [
            EncodedPacket(bytes(packet), float(packet.pts * packet.time_base), packet.is_keyframe, parameters)
            for packet in container.demux(video=0)
            if packet.size
        ]


def record_clip(main_packets, zones=(), delay_s=0.0, main_end_s=DURATION_S, audio_packets=()):
    """Feed both streams in arrival order, with an alarm, and return the encoded final clip."""
    recorder = ClipRecorder((clips := []).append)
    recorder.apply_settings(ClipSettings(before_s=4, after_s=3), zones, has_main_stream=True)
    recorder.sub_clock_offset_s, recorder.main_clock_offset_s = 100.0, 100.0 + delay_s
    sub_buffer, main = recorder.sub_buffer, recorder.main_buffer
    events = [(packet.time_s, sub_buffer.add_packet, packet) for packet in encode_scene(SUB_WIDTH_PX)]
    events += [(p.time_s + delay_s, main.add_packet, p) for p in main_packets if p.time_s < main_end_s]
    events += [(packet.time_s + delay_s, main.add_audio_packet, packet) for packet in audio_packets]
    events += [(ALARM_TIME_S + 1, lambda _: recorder.start_clip("a", ALARM_TIME_S), None)]
    events += [(main_end_s + delay_s, lambda _: main.end_connection(), None)]
    for _, deliver_packet, packet in sorted(events, key=lambda event: event[0]):
        deliver_packet(packet)
    (clip,) = [clip for clip in clips if clip.state != "recording"]
    return encode_clip(clip)


def decode_images(clip):
    with av.open(io.BytesIO(clip.mp4_data)) as container:
        return {frame.time: frame.to_ndarray(format="gray") for frame in container.decode(video=0)}


def read_scene_time_s(gray):
    row = gray[gray.shape[0] // 3]
    return np.argmax(row > 215) / len(row) * 512 / 24


@pytest.mark.parametrize("delay_s", [0.0, 1.7, -0.9])
def test_main_stream_is_aligned_with_the_alarm_whatever_its_latency(delay_s):
    clip = record_clip(encode_scene(MAIN_WIDTH_PX), delay_s=delay_s)
    assert (clip.state, clip.stream, clip.fallback_cause) == ("whole", "main", None)
    images = decode_images(clip)
    alarm_image = images[min(images, key=lambda time_s: abs(time_s - clip.alarm_offset_s))]
    snapshot = cv2.imdecode(np.frombuffer(clip.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    for image in (alarm_image, snapshot):
        assert image.shape[1] == MAIN_WIDTH_PX
        assert read_scene_time_s(image) == pytest.approx(ALARM_TIME_S, abs=0.15)
    assert clip.alarm_offset_s >= 4 and max(images) - clip.alarm_offset_s == pytest.approx(3, abs=0.15)


def test_privacy_mask_covers_the_main_clip_and_its_snapshot():
    clip = record_clip(encode_scene(MAIN_WIDTH_PX), (PRIVACY_ZONE,))
    snapshot = cv2.imdecode(np.frombuffer(clip.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert clip.stream == "main"
    for image in (snapshot, *decode_images(clip).values()):
        assert image.shape[1] == MAIN_WIDTH_PX and image[112:].max() < 25 and image[:30].min() > 25


@pytest.mark.parametrize(
    ("select_packets", "options", "expected_cause"),
    [
        (lambda packets: [], {}, "was not connected"),
        (lambda packets: packets, {"main_end_s": 12.5}, "stopped before the end"),
        (lambda packets: packets[119:], {}, "did not cover"),
        (lambda packets: packets[:70] + packets[100:], {}, "had a gap"),
        (lambda packets: [replace(p, data=p.data if p.time_s < 10 else b"") for p in packets], {}, "code"),
        (lambda _: encode_scene(MAIN_WIDTH_PX, seed=1), {"zones": (PRIVACY_ZONE,)}, "another view"),
    ],
)
def test_failed_main_stream_gives_a_whole_sub_stream_clip_with_the_cause(
    select_packets, options, expected_cause
):
    clip = record_clip(select_packets(encode_scene(MAIN_WIDTH_PX)), **options)
    assert (clip.state, clip.stream, clip.jpeg) == ("whole", "sub", None)
    assert expected_cause in clip.fallback_cause
    assert decode_images(clip)[0.0].shape[1] == SUB_WIDTH_PX


@pytest.mark.parametrize("zones", [(), (PRIVACY_ZONE,)])
def test_sound_starts_at_its_time_in_the_clip_across_lost_packets(zones):
    parameters = AudioParameters("pcm_s16le", 8000, "mono", None, 128_000)
    tone_bytes = (np.sin(np.arange(800) * 2 * np.pi * 500 / 8000) * 12_000).astype("<i2").tobytes()
    audio_packets = [
        AudioPacket(tone_bytes if index >= ALARM_TIME_S * 10 else bytes(1600), index / 10, parameters)
        for index in range(DURATION_S * 10)
        if not 80 <= index < 95
    ]
    clip = record_clip(encode_scene(MAIN_WIDTH_PX), zones, audio_packets=audio_packets)
    with av.open(io.BytesIO(clip.mp4_data)) as container:
        onset_s = next(frame.time for frame in container.decode(audio=0) if frame.to_ndarray().max() > 0.2)
    assert onset_s == pytest.approx(clip.alarm_offset_s, abs=0.08)
    assert len(decode_images(clip)) >= 7 * FRAME_RATE_HZ


def test_audio_with_an_unrelated_timestamp_origin_is_aligned_by_arrival():
    clock = AudioClock()
    for index in range(5):
        clock.add_video_time(3 + index, 53 + index)
        assert clock.to_media_time(9000.0 + index) == pytest.approx(3 + index)
    assert clock.to_media_time(57.2) == pytest.approx(7.2)
