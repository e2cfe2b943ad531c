"""Writes degraded variants of clips, and asserts on their alarms."""

import subprocess

import av
import cv2

from lightanomaly.video.file.source import FileSource
from tests.support.scenes import FIRST_SEED
from tools.synthetic import create_distractor
from tools.synthetic.video import write_video

FALL_INTERVALS = {
    "urfall/fall/fall-01.mp4": (2.73, 3.73),
    "le2i/fall/coffee-room-01.mp4": (1.88, 3.2),
    "le2i/fall/home-01.mp4": (5.96, 6.83),
}
"""The first fall clip of three locations, with its labeled interval in seconds."""
NORMAL_CLIPS = (
    "urfall/normal/adl-01.mp4",
    "le2i/normal/home-38.mp4",
    "ordinary/normal/sbi-hallandmonitor.mp4",
    "ordinary/normal/sbi-candela.mp4",
)
INFRARED_FILTERS = ("hue=s=0", "eq=contrast=0.75:gamma=1.4", "vignette", "noise=c0s=8:c0f=t")


def enable_filters_when(condition, *filters):
    """Return ffmpeg filters that apply only while `condition`, an expression of the time `t`, is true."""
    return ",".join(f"{name}{':' if '=' in name else '='}enable='{condition}'" for name in filters)


class VariantWriter:
    """Writes H.264 variants of clips to `output_directory`. Each method returns the new path."""

    def __init__(self, output_directory):
        self.output_directory = output_directory

    def run_ffmpeg(self, name, *arguments, seconds=None):
        path = self.output_directory / f"{name}.mp4"
        duration_options = ["-t", seconds] if seconds else []
        encoder_options = [
            "-c:v",
            "libx264",
            "-preset",
            "ultrafast",
            "-crf",
            23,
            "-pix_fmt",
            "yuv420p",
            "-threads",
            1,
        ]
        command = ["ffmpeg", "-nostdin", "-v", "error", *arguments, *duration_options, *encoder_options, path]
        subprocess.run(list(map(str, command)), check=True)
        return path

    def write_with_rotation_tag(self, clip, degrees):
        """Copy the packets, and add a counterclockwise display rotation."""
        path = self.output_directory / f"{clip.stem}-turned.mp4"
        with av.open(clip) as source, av.open(path, "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            stream.set_display_rotation(degrees)
            for packet in source.demux(video=0):
                if packet.dts is not None:
                    packet.stream = stream
                    target.mux(packet)
        return path

    def write_filtered(self, clip, name, filters, seconds=10):
        return self.run_ffmpeg(f"{clip.stem}-{name}", "-i", clip, "-vf", filters, seconds=seconds)

    def write_with_distractor(self, clip, name, seed, seconds=8):
        """Apply the synthetic distractor `name` to each frame."""
        overlay = create_distractor(name, FIRST_SEED + seed)
        with FileSource(clip) as source:
            frames = [(frame.time_s, frame.to_rgb(480)) for frame in source.read_frames(0, seconds)]

        def render_frame(time):
            _, nearest_frame = min(frames, key=lambda frame: abs(frame[0] - time))
            height, width = nearest_frame.shape[:2]
            return overlay(cv2.resize(nearest_frame, (width // 2 * 2, height // 2 * 2)), time)

        return write_video(
            self.output_directory / f"{clip.stem}-{name}.mp4", render_frame, frames[-1][0], fps=10
        )


def format_events(events):
    return ", ".join(f"{e['kind']} at {e['start_s']:.1f} s ({e['score']:.2f})" for e in events) or "nothing"


def assert_no_events(results):
    failures = [f"{clip}: {format_events(events)}" for clip, events in results.items() if events]
    assert not failures, f"{len(failures)} of {len(results)} clips alarmed:\n" + "\n".join(failures)


def assert_one_alarm(results, intervals, kind="fall", max_delay_s=2.0):
    """Assert that each clip has one alarm, of `kind`, in its interval or up to `max_delay_s` after it."""
    failures = [
        f"{clip}: {format_events(results[clip])}, for {start:.1f} to {end:.1f} s"
        for clip, (start, end) in intervals.items()
        if [(e["kind"], start - 0.5 <= e["start_s"] <= end + max_delay_s) for e in results[clip]]
        != [(kind, True)]
    ]
    assert not failures, (
        f"{len(failures)} of {len(intervals)} clips lack their one {kind} alarm:\n" + "\n".join(failures)
    )


def get_event_interval(scene):
    return scene.events[0].start_s, scene.events[0].end_s
