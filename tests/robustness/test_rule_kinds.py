"""The rule-based kinds with the real detector and tracker."""

import pytest

from tests.robustness.known_failures import expect_failure
from tests.robustness.variants import assert_no_events, assert_one_alarm, get_event_interval
from tests.support.scenes import get_synthetic_clip


def test_running_alarms_near_and_far_and_walking_does_not(scan_clips):
    def get_clips(action):
        return [
            get_synthetic_clip(action, seed, figure=figure, size=(640, 360))
            for seed, figure in enumerate((0.15, 0.25, 0.35, 0.45))
        ]

    runs, walk_clips = get_clips("run"), get_clips("walk")
    results = scan_clips([clip.path for clip in runs + walk_clips], "--kinds", "running")
    assert_no_events({clip.path: results[clip.path] for clip in walk_clips})
    assert_one_alarm(results, {clip.path: (0, clip.duration_s) for clip in runs}, "running")


def test_a_fall_is_not_also_running(scan_clips):
    clips = [get_synthetic_clip("fall", seed) for seed in range(3)]
    assert_one_alarm(
        scan_clips([c.path for c in clips], "--kinds", "running"),
        {c.path: get_event_interval(c) for c in clips},
    )


def test_static_synthetic_person_raises_loitering_after_loiter_time(scan_clips):
    static, passing_clip = (
        get_synthetic_clip("stand", seconds=30, fps=10, figure=0.35),
        get_synthetic_clip("walk"),
    )
    results = scan_clips([static.path, passing_clip.path], "--kinds", "loitering", "--loiter-time", 20)
    assert_one_alarm(results, {static.path: (20, 20)}, "loitering")
    assert results[passing_clip.path] == []


def test_static_real_person_raises_loitering(footage_directory, variant_writer, scan_clips):
    freeze_filter = (
        "trim=end=2,tpad=stop_duration=24:stop_mode=clone,fps=10,scale=320:240,noise=alls=4:allf=t"
    )
    clip = variant_writer.write_filtered(
        footage_directory / "urfall/fall/fall-01.mp4", "standing", freeze_filter, None
    )
    assert_one_alarm(
        scan_clips([clip], "--kinds", "loitering", "--loiter-time", 20), {clip: (20, 20)}, "loitering"
    )


def test_intrusion_uses_foot_position_and_ignores_cars_and_foliage(footage_directory, scan_clips):
    corridor = footage_directory / "ordinary/normal/sbi-hallandmonitor.mp4"
    clips_without_people = [
        footage_directory / f"ordinary/normal/{name}.mp4"
        for name in ("sbi-highwayii", "highway", "sbi-foliage")
    ]
    results = scan_clips([corridor, *clips_without_people], "--zone", "intrusion:0,0.3,1,1")
    assert {event["kind"] for event in results.pop(corridor)} == {"intrusion"}
    assert_no_events(results)
    assert_no_events(scan_clips([corridor], "--zone", "intrusion:0,0,1,0.3"))


@pytest.mark.parametrize(
    "held_out_number", [pytest.param(1, marks=expect_failure("the 4x speed crowd scores just too low")), 4]
)
def test_motion_baseline_from_normal_clips_flags_faster_crowd(
    footage_directory, variant_writer, scan_clips, held_out_number
):
    walk_clips = [footage_directory / f"umn/normal/scene2-walk-{number}.mp4" for number in range(1, 7)]
    held_out = walk_clips.pop(held_out_number - 1)
    baseline_arguments = [argument for walk_clip in walk_clips for argument in ("--normal", walk_clip)]
    accelerated_clip = variant_writer.write_filtered(held_out, "accelerated", "setpts=PTS/4,fps=30")
    results = scan_clips([held_out, accelerated_clip], *baseline_arguments)
    if results[held_out]:  # Not an assertion, which the expected failure would hide.
        pytest.fail(f"false alarms on {held_out}: {results[held_out]}")
    assert "unusual" in {event["kind"] for event in results[accelerated_clip]}
