"""Generates and caches the scan benchmarks' videos from public footage, with typical camera encodings."""

from pathlib import Path

from benchmarks.common import get_cached_path, get_footage_path, run_ffmpeg

VIDEO_FORMATS = {"360p": ("640:360", 600), "1080p": ("1920:1080", 4000), "4K": ("3840:2160", 12_000)}
"""The frame size and the H.264 bit rate in kbit/s. H.265 uses half that rate."""
BUSY_VIDEO = "avenue/normal/train-10.mp4"
ROOM_VIDEO = "ordinary/normal/people-one-by-one.mp4"
_NOISE_FILTER = "noise=c0s=3:c0f=t"


def _get_encoder_options(size: str, codec: str, b_frames: bool) -> list[object]:
    """Return ffmpeg options for a keyframe every 2 s and a capped bit rate."""
    rate = VIDEO_FORMATS[size][1] // (2 if codec == "H.265" else 1)
    bitrate_options = [
        "-r",
        25,
        "-an",
        "-pix_fmt",
        "yuv420p",
        "-maxrate",
        f"{rate}k",
        "-bufsize",
        f"{2 * rate}k",
    ]
    if codec == "H.265":
        encoder_params = f"log-level=0:keyint=50:scenecut=0:open-gop=0:bframes={3 * b_frames}"
        return [
            *bitrate_options,
            "-c:v",
            "libx265",
            "-preset",
            "ultrafast",
            "-crf",
            23,
            "-x265-params",
            encoder_params,
        ]
    gop = ["-g", 50, "-sc_threshold", 0, "-bf", 3 * b_frames]
    return [*bitrate_options, "-c:v", "libx264", "-preset", "veryfast", "-crf", 21, *gop]


def _encode_video(
    path: Path, clip: str, duration_s: float, size: str, codec: str, b_frames: bool, is_static: bool = False
) -> None:
    freeze_filter = "trim=end_frame=1,loop=-1:1,setpts=N/25/TB," if is_static else ""
    graph = f"fps=25,scale={VIDEO_FORMATS[size][0]},setsar=1,{freeze_filter}{_NOISE_FILTER}"
    run_ffmpeg(
        "-stream_loop",
        -1,
        "-i",
        get_footage_path(clip),
        "-t",
        duration_s,
        "-vf",
        graph,
        *_get_encoder_options(size, codec, b_frames),
        path,
    )


def _concatenate_videos(segments: list[Path], path: Path) -> None:
    listing = path.with_suffix(".txt")
    listing.write_text("".join(f"file '{segment}'\n" for segment in segments), encoding="utf-8")
    run_ffmpeg("-f", "concat", "-safe", 0, "-i", listing, "-c", "copy", path)


def get_busy_video(
    size: str = "1080p", codec: str = "H.264", b_frames: bool = True, duration_s: int = 40
) -> Path:
    """Return a video in which people are always walking."""
    name = f"{size}-{codec}-{'b' if b_frames else 'p'}"
    segment = get_cached_path(
        f"busy-{name}.mp4", lambda path: _encode_video(path, BUSY_VIDEO, 20, size, codec, b_frames)
    )
    return get_cached_path(
        f"busy-{name}-{duration_s}.mp4",
        lambda path: _concatenate_videos([segment] * (duration_s // 20), path),
    )


def get_mostly_static_video(
    minutes: int, size: str = "1080p", codec: str = "H.264", b_frames: bool = False
) -> Path:
    """Return a video of an empty room with sensor noise, with 30 s of motion in every ten minutes."""
    name = f"{size}-{codec}-{'b' if b_frames else 'p'}"
    static_video = get_cached_path(
        f"still-{name}.mp4",
        lambda path: _encode_video(path, ROOM_VIDEO, 30, size, codec, b_frames, is_static=True),
    )
    visit_video = get_cached_path(
        f"visit-{name}.mp4", lambda path: _encode_video(path, ROOM_VIDEO, 30, size, codec, b_frames)
    )
    segments = [visit_video if number % 20 == 7 else static_video for number in range(2 * minutes)]
    return get_cached_path(f"night-{name}-{minutes}.mp4", lambda path: _concatenate_videos(segments, path))


def get_short_clips(clip_count: int) -> tuple[Path, Path]:
    """Return a directory of two-second clips, and the video that they were cut from."""
    full_video = get_busy_video("360p", duration_s=2 * clip_count)

    def write_clips(directory: Path) -> None:
        directory.mkdir()
        segment_options = ("-f", "segment", "-segment_time", 1, "-reset_timestamps", 1)
        run_ffmpeg("-i", full_video, "-c", "copy", *segment_options, directory / "%04d.mp4")

    return get_cached_path(f"clips-{clip_count}", write_clips), full_video
