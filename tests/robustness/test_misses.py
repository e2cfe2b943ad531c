"""Events that must raise an alarm under changes of format, lighting, distance and occlusion."""

from itertools import product

import pytest

from tests.robustness.known_failures import split_known_failures
from tests.robustness.variants import (
    FALL_INTERVALS,
    INFRARED_FILTERS,
    NORMAL_CLIPS,
    assert_one_alarm,
    enable_filters_when,
    format_events,
    get_event_interval,
)
from tests.support.scenes import DEMO_PATH, get_synthetic_clip
from tools.synthetic.demo import create_demo_scene

FORMAT_FILTERS = {
    "10fps": "fps=10",
    "15fps": "fps=15",
    "25fps": "fps=25",
    "60fps": "fps=60",
    "360p": "scale=-2:360",
    "small": "scale=480:360,pad=1280:720:640:300:gray",
    "phone": "scale=720:-2,pad=720:1280:0:400:gray",
}
UHD_FILTER = "fps=10,scale=-2:2160:flags=fast_bilinear,pad=3840:2160:(ow-iw)/2"
ALARM_TIME_TOLERANCE_S = 0.6
"""Three scored steps."""


def get_center(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def test_the_demo_raises_one_fall_alarm(scan_clips):
    assert_one_alarm(scan_clips([DEMO_PATH]), {DEMO_PATH: get_event_interval(create_demo_scene())})


def test_fall_is_detected_two_seconds_after_switch_to_infrared(footage_directory, variant_writer, scan_clips):
    intervals = {}
    for clip, (start, end) in FALL_INTERVALS.items():
        infrared_filter = enable_filters_when(f"gt(t,{start + 1 - 2})", *INFRARED_FILTERS)
        intervals[
            variant_writer.write_filtered(
                footage_directory / clip,
                "infrared",
                f"tpad=start_duration=1:start_mode=clone,{infrared_filter}",
            )
        ] = (
            start + 1,
            end + 1,
        )
    assert_one_alarm(scan_clips(intervals), intervals)


def test_fall_is_detected_beside_large_changing_screen(footage_directory, variant_writer, scan_clips):
    slideshow_filter = (
        "color=black:320x240:r=25,geq=lum='128+110*sin(X/30+Y/50+floor(T*2)*2.5)':cb=128:cr=128"
    )
    graph = f"scale=320:240,setsar=1,fps=25[room];{slideshow_filter}[screen];[room][screen]hstack=shortest=1"
    intervals = {
        variant_writer.write_filtered(footage_directory / clip, "screen", graph): interval
        for clip, interval in FALL_INTERVALS.items()
    }
    assert_one_alarm(scan_clips(intervals), intervals)


def test_alarm_box_is_on_the_falling_person(footage_directory, variant_writer, scan_clips):
    intervals, sides = {}, {}
    for index, (clip, interval) in enumerate(FALL_INTERVALS.items()):
        side = index % 2
        order = "[b][a]" if side else "[a][b]"
        tile = "scale=320:240,setsar=1,fps=25"
        graph = f"[0]{tile}[a];[1]{tile}[b];{order}hstack=shortest=1"
        inputs = "-i", footage_directory / clip, "-i", footage_directory / NORMAL_CLIPS[2]
        path = variant_writer.run_ffmpeg(f"beside-{index}", *inputs, "-filter_complex", graph, seconds=10)
        intervals[path], sides[path] = interval, side
    results = scan_clips(intervals)
    assert_one_alarm(results, intervals)
    assert {path: round(get_center(events[0]["box"])[0]) for path, events in results.items()} == sides


@pytest.mark.parametrize(
    "cases",
    split_known_failures(
        product(("highway", "sbi-hallandmonitor", "walkway-01"), FALL_INTERVALS),
        {},
    ),
)
def test_distant_fall_is_detected_in_busy_scene(footage_directory, variant_writer, scan_clips, cases):
    graph = "[0]scale=160:120,fps=10[far];[1]scale=640:360,fps=10[busy];[busy][far]overlay=20:220:shortest=1"
    intervals = {}
    for index, (scene, clip) in enumerate(cases):
        scene_path = footage_directory / f"ordinary/normal/{scene}.mp4"
        inputs = "-i", footage_directory / clip, "-stream_loop", 2, "-i", scene_path
        path = variant_writer.run_ffmpeg(f"{scene}-{index}", *inputs, "-filter_complex", graph, seconds=8)
        intervals[path] = FALL_INTERVALS[clip]
    assert_one_alarm(scan_clips(intervals), intervals)


def test_fall_is_detected_at_2_fps(footage_directory, variant_writer, scan_clips):
    intervals = {
        variant_writer.write_filtered(footage_directory / clip, "2fps", "fps=2"): interval
        for clip, interval in FALL_INTERVALS.items()
    }
    assert_one_alarm(scan_clips(intervals), intervals)


def test_fall_is_localized_among_synthetic_bystanders(scan_clips):
    clips = [
        get_synthetic_clip("fall", seed, bystanders=3, figure=0.35, size=(640, 360)) for seed in range(5)
    ]
    results = scan_clips([clip.path for clip in clips])
    assert_one_alarm(results, {clip.path: get_event_interval(clip) for clip in clips})
    for clip in clips:
        (alarm,) = results[clip.path]
        people = clip.scene.get_people(alarm["start_s"])
        nearest_person = min(
            people, key=lambda p: sum(abs(a - b) for a, b in zip(p.box, alarm["box"], strict=True))
        )
        assert nearest_person.id == 0, clip.path


def assert_consistent_alarms(results, interval, kind="fall"):
    assert_one_alarm(results, dict.fromkeys(results, interval), kind)
    original, *_ = times = [events[0]["start_s"] for events in results.values()]
    report = "\n".join(f"{clip}: {format_events(events)}" for clip, events in results.items())
    assert max(abs(time - original) for time in times) <= ALARM_TIME_TOLERANCE_S + 0.05, report


@pytest.mark.parametrize("clip", FALL_INTERVALS)
def test_fall_alarm_is_consistent_across_formats(footage_directory, variant_writer, scan_clips, clip):
    clips = [
        variant_writer.write_filtered(footage_directory / clip, name, filters, FALL_INTERVALS[clip][1] + 2.5)
        for name, filters in FORMAT_FILTERS.items()
    ]
    assert_consistent_alarms(scan_clips([footage_directory / clip, *clips]), FALL_INTERVALS[clip])


def test_fall_alarm_is_consistent_in_4k_and_rotated_video(footage_directory, variant_writer, scan_clips):
    clip, interval = next(iter(FALL_INTERVALS.items()))
    rotated_clip = variant_writer.write_filtered(
        footage_directory / clip, "sideways", FORMAT_FILTERS["phone"] + ",transpose=clock"
    )
    upright_clip = variant_writer.write_with_rotation_tag(rotated_clip, 90)
    assert_consistent_alarms(
        scan_clips(
            [
                footage_directory / clip,
                upright_clip,
                variant_writer.write_filtered(footage_directory / clip, "4k", UHD_FILTER),
            ]
        ),
        interval,
    )


def test_violence_alarm_is_consistent_across_formats(footage_directory, variant_writer, scan_clips):
    clip = footage_directory / "ut-interaction/violence/kick-001.mp4"
    clips = [variant_writer.write_filtered(clip, name, filters) for name, filters in FORMAT_FILTERS.items()]
    assert_consistent_alarms(scan_clips([clip, *clips]), (0, 4), "violence")


def test_synthetic_fall_alarm_is_consistent_across_rates_and_sizes(scan_clips):
    formats = [(25, (640, 360)), (10, (640, 360)), (15, (1280, 720)), (60, (320, 180))]
    clips = [get_synthetic_clip("fall", fps=fps, size=size) for fps, size in formats]
    assert_consistent_alarms(scan_clips([clip.path for clip in clips]), get_event_interval(clips[0]))


@pytest.mark.parametrize(
    "cases",
    split_known_failures(
        product(("slide_bed", "slide_chair", "fall_hidden"), range(3)),
        {
            ("fall_hidden", 2): "the occluded fall is missed with the verifier",
            ("slide_bed", 2): "the slide from a low bed raises no fall alarm",
        },
    ),
)
def test_slow_or_occluded_synthetic_fall_escalates_to_stayed_down(scan_clips, cases):
    clips = [get_synthetic_clip(action, seed, fps=10, down_s=22) for action, seed in cases]
    results = scan_clips([clip.path for clip in clips])
    assert_one_alarm(results, {clip.path: get_event_interval(clip) for clip in clips}, max_delay_s=10)
    assert [path for path, (alarm,) in results.items() if not alarm["stayed_down"]] == []


def test_slowed_or_occluded_real_fall_escalates_to_stayed_down(footage_directory, variant_writer, scan_clips):
    freeze_filter = "fps=10,tpad=stop_duration=22:stop_mode=clone,noise=alls=4:allf=t"
    occluders = ("0:180:144:60", "150:120:80:72", "134:122:90:70")
    intervals = {}
    for (clip, (start, end)), occluder in zip(FALL_INTERVALS.items(), occluders, strict=True):
        trim_filter, occluder_filter = (
            f"trim=end={end + 1},scale=320:240",
            f"drawbox={occluder}:0x605040:fill",
        )
        occluded_clip = variant_writer.write_filtered(
            footage_directory / clip, "hidden", f"{trim_filter},{occluder_filter},{freeze_filter}", None
        )
        slowed_clip = variant_writer.write_filtered(
            footage_directory / clip, "slow", f"{trim_filter},setpts=3*PTS,{freeze_filter}", None
        )
        intervals |= {occluded_clip: (start, end), slowed_clip: (3 * start, 3 * end)}
    results = scan_clips(intervals)
    assert_one_alarm(results, intervals, max_delay_s=10)
    assert [path for path, (alarm,) in results.items() if not alarm["stayed_down"]] == []


def test_fall_followed_by_getting_up_does_not_escalate(footage_directory, variant_writer, scan_clips):
    clip, (start, end) = next(iter(FALL_INTERVALS.items()))
    forward_then_reverse = (
        "split[a][b];[b]reverse,setpts=2*PTS[c];[a][c]concat,fps=10,tpad=stop_duration=18:stop_mode=clone"
    )
    path = variant_writer.write_filtered(
        footage_directory / clip, "up-again", f"scale=320:240,{forward_then_reverse}", None
    )
    results = scan_clips([path])
    assert_one_alarm(results, {path: (start, end)})
    assert not results[path][0]["stayed_down"]
