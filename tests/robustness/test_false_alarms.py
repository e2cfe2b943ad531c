"""Normal activity and image disturbances that must raise no alarm."""

from itertools import product

import pytest

from tests.robustness.known_failures import split_known_failures
from tests.robustness.variants import INFRARED_FILTERS, NORMAL_CLIPS, assert_no_events, enable_filters_when
from tests.support.scenes import get_synthetic_clip

LIGHTING_FILTERS = {
    "to-infrared": enable_filters_when("gt(t,2.5)", *INFRARED_FILTERS),
    "lights-off": enable_filters_when("gt(t,2.5)", "lutyuv=y=16+(val-16)/6"),
    "lights-on": enable_filters_when("lt(t,2.5)", "lutyuv=y=16+(val-16)/6"),
    "flapping": enable_filters_when("lt(mod(t,1.4),0.7)", *INFRARED_FILTERS, "eq=brightness=0.15"),
}
SENSOR_NOISE = "noise=alls=45:allf=t"
CAMERA_SHAKE = "crop=iw*0.9:ih*0.9:iw*(0.05+0.02*sin(11*t)):ih*(0.05+0.035*sin(17*t)*sin(3*t)),scale=320:240"


def get_synthetic_paths(cases, **options):
    """Return the clip path for each (action, seed) of `cases`."""
    return [get_synthetic_clip(action, seed, fps=10, **options).path for action, seed in cases]


def test_lighting_changes_raise_no_alarm(footage_directory, variant_writer, scan_clips):
    clips = [
        variant_writer.write_filtered(footage_directory / clip, name, filters, 6)
        for clip in NORMAL_CLIPS
        for name, filters in LIGHTING_FILTERS.items()
    ]
    assert_no_events(scan_clips([*clips, footage_directory / "ordinary/normal/brightness-change.mp4"]))


def test_synthetic_lighting_changes_raise_no_alarm(scan_clips):
    assert_no_events(
        scan_clips(get_synthetic_paths(product(("empty", "walk", "sit"), range(2)), overlay="lights"))
    )


def test_insects_and_webs_raise_no_alarm(footage_directory, variant_writer, scan_clips):
    clips = [
        variant_writer.write_with_distractor(footage_directory / clip, name, seed)
        for seed, clip in enumerate(NORMAL_CLIPS)
        for name in ("insect", "web")
    ]
    assert_no_events(scan_clips(clips))


def test_blurred_object_dropping_across_lens_raises_no_alarm(footage_directory, variant_writer, scan_clips):
    """The object is upright, then tilts and drops, as a falling person does."""
    shape = "color=0xe0e0e0:60x140,format=rgba,pad=200:200:70:30:black@0"
    blob = f"{shape},gblur=9,rotate='clip(t-2,0,0.8)*2':c=none"
    graph = f"scale=320:240[room];{blob}[blob];[room][blob]overlay='20*t':'clip(t-2,0,0.8)*110':shortest=1"
    assert_no_events(
        scan_clips(
            [
                variant_writer.write_filtered(footage_directory / clip, "blob", graph, 6)
                for clip in NORMAL_CLIPS
            ]
        )
    )


@pytest.mark.parametrize("name", ["rain", "snow", "foliage", "cars"])
def test_weather_foliage_and_traffic_overlays_raise_no_alarm(
    footage_directory, variant_writer, scan_clips, name
):
    clips = [
        variant_writer.write_with_distractor(footage_directory / clip, name, seed, 6)
        for seed, clip in enumerate(NORMAL_CLIPS)
    ]
    real = [footage_directory / "ordinary/normal/sbi-peopleandfoliage.mp4"] if name == "foliage" else []
    assert_no_events(scan_clips(clips + real))


def test_real_foliage_and_traffic_raise_no_alarm(footage_directory, scan_clips):
    names = ("sbi-foliage", "sbi-highwayii", "highway")
    assert_no_events(scan_clips([footage_directory / f"ordinary/normal/{name}.mp4" for name in names]))


@pytest.mark.parametrize("name", ["noise", "shaking"])
def test_sensor_noise_and_camera_shake_raise_no_alarm(footage_directory, variant_writer, scan_clips, name):
    sources = [footage_directory / clip for clip in (*NORMAL_CLIPS, "ordinary/normal/walkway-01.mp4")]
    filters = {"noise": SENSOR_NOISE, "shaking": CAMERA_SHAKE}[name]
    assert_no_events(scan_clips([variant_writer.write_filtered(clip, name, filters, 6) for clip in sources]))


def test_distractors_without_people_raise_no_rule_alarm(scan_clips):
    distractors = "insect", "web", "rain", "snow", "foliage", "cars", "shadows", "pet", "shake"
    clips = get_synthetic_paths(product(distractors, range(2)))
    assert_no_events(scan_clips(clips, "--kinds", "running,loitering,intrusion", "--loiter-time", 4))


def test_real_crouching_sitting_and_lying_down_raise_no_alarm(footage_directory, variant_writer, scan_clips):
    """The clips are mirrored, and played 20% faster."""
    clips = [
        footage_directory / f"urfall/normal/adl-{number:02}.mp4"
        for number in (1, 4, 7, 10, 21, 24, 25, 28, 36, 37)
    ]
    assert_no_events(
        scan_clips([variant_writer.write_filtered(clip, "brisk", "hflip,setpts=PTS/1.2") for clip in clips])
    )


@pytest.mark.parametrize(
    "cases",
    split_known_failures(
        product(("tie_shoe", "pick_up", "crouch", "sit_hard", "lie_down", "lie_floor"), range(3)),
        {("tie_shoe", 1): "classified as a fall"},
    ),
)
def test_synthetic_crouching_sitting_and_lying_down_raise_no_alarm(scan_clips, cases):
    assert_no_events(scan_clips(get_synthetic_paths(cases)))


@pytest.mark.parametrize(
    "cases",
    split_known_failures(
        [("lie_down", 0), ("lie_floor", 0)], {("lie_floor", 0): "classified as a slow fall"}
    ),
)
def test_long_rest_raises_no_alarm(scan_clips, cases):
    assert_no_events(scan_clips(get_synthetic_paths(cases, down_s=20)))


def test_people_crossing_frame_edges_raise_no_alarm(footage_directory, variant_writer, scan_clips):
    crops = {
        "left": "iw/2:ih:0:0",
        "right": "iw/2:ih:iw/2:0",
        "top": "iw:ih/2:0:0",
        "bottom": "iw:ih/2:0:ih/2",
    }
    clips = [
        variant_writer.write_filtered(footage_directory / clip, name, f"scale=320:240,crop={crop}")
        for clip in (*NORMAL_CLIPS[:2], "ordinary/normal/sbi-humanbody2.mp4")
        for name, crop in crops.items()
    ]
    assert_no_events(scan_clips(clips))


def test_people_close_to_lens_raise_no_alarm(footage_directory, variant_writer, scan_clips):
    names = ("sbi-board", "sbi-cavignal", "sbi-ibmtest2", "people-one-by-one")
    zoom_filter = "crop=iw/2.5:ih/2.5,scale=320:240"
    assert_no_events(
        scan_clips(
            [
                variant_writer.write_filtered(
                    footage_directory / f"ordinary/normal/{n}.mp4", "close", zoom_filter, 12
                )
                for n in names
            ]
        )
    )


def test_synthetic_edge_crossings_and_close_passes_raise_no_alarm(scan_clips):
    assert_no_events(scan_clips(get_synthetic_paths(product(("enter_leave", "pass_close"), range(5)))))


def test_normal_activity_under_domain_shift_raises_no_alarm(footage_directory, variant_writer, scan_clips):
    filters_by_name = {
        "thermal": "hue=s=0,negate,gblur=1.5",
        "fisheye": "lenscorrection=k1=0.45:k2=0.2,hue=h=150",
        "tilted": "rotate=0.35,curves=strong_contrast",
        "blocky": "scale=96:72,scale=640:480:flags=neighbor",
    }
    assert_no_events(
        scan_clips(
            [
                variant_writer.write_filtered(footage_directory / c, n, filters, 6)
                for c in NORMAL_CLIPS
                for n, filters in filters_by_name.items()
            ]
        )
    )


def test_abstract_test_patterns_raise_no_alarm(variant_writer, scan_clips):
    sources = (
        "testsrc2=s=320x240",
        "mandelbrot=s=160x120",
        "life=s=160x120:mold=10:seed=1",
        "cellauto=s=320x240:seed=1",
    )
    clips = [
        variant_writer.run_ffmpeg(source.split("=")[0], "-f", "lavfi", "-i", source, seconds=5)
        for source in sources
    ]
    assert_no_events(scan_clips(clips))


@pytest.mark.parametrize(
    "cases",
    split_known_failures(
        product(("handshake", "hug", "wave", "jump", "walk"), range(2)),
        {("jump", 1): "classified as violence"},
    ),
)
def test_synthetic_friendly_interactions_raise_no_alarm(scan_clips, cases):
    assert_no_events(scan_clips(get_synthetic_paths(cases, bystanders=2, figure=0.4)))
