"""The time that a scan does not count as analyzed."""

import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.scan.merge import merge_chunks
from lightanomaly.scan.single_file import scan_file
from lightanomaly.scan.task import ScanJob, ScanTask
from lightanomaly.settings.schema import DetectionSettings
from tests.support.media import run_ffmpeg


@pytest.fixture(scope="module")
def bundle():
    return load_bundle("")


def write_clip(path, video_filter):
    source = ("-f", "lavfi", "-i", "testsrc2=s=192x108:r=5:d=16")
    return run_ffmpeg(*source, "-vf", video_filter, "-fps_mode", "vfr", "-g", 10, "-bf", 0, path)


@pytest.mark.parametrize(
    ("video_filter", "expected_gap"),
    [
        ("setpts='PTS+gte(T,5)*600/TB'", (5, 605, "no footage")),
        ("select='not(between(t,5,11))+not(mod(n,5))'", (5, 11, "too slow")),
        ("drawbox=c=black:t=fill:enable='between(t,5,10.9)'", (5, 11, "black")),
        ("drawbox=c=gray:t=fill:enable='between(t,5,10.9)'", (5, 11, "covered")),
        ("gblur=sigma=3:steps=3:enable='between(t,5,10.9)'", (5, 11, "blurred")),
    ],
)
def test_gap_is_listed_and_not_counted_in_one_chunk_or_several(bundle, tmp_path, video_filter, expected_gap):
    path = write_clip(tmp_path / "a.mp4", video_filter)
    chunks = [
        ScanTask(path, interval).run(ScanJob(bundle), lambda _: True)
        for interval in ((0, 7), (7, float("inf")))
    ]
    start_s, end_s, cause = expected_gap
    for result in (scan_file(path, bundle), merge_chunks(path, chunks)):
        fields = result.to_json()
        assert (fields["status"], fields.get("too_slow", False)) == ("ok", cause == "too slow")
        assert fields["gaps"] == [
            {
                "start_s": pytest.approx(start_s, abs=0.3),
                "end_s": pytest.approx(end_s, abs=0.3),
                "cause": cause,
            }
        ]
        assert fields["analysed_s"] == pytest.approx(fields["duration_s"] - (end_s - start_s), abs=0.5)


def test_scan_without_an_enabled_kind_analyzes_nothing(bundle, tmp_path):
    settings = DetectionSettings(kinds_off=(*bundle.manifest.kinds, "person_down"))
    result = scan_file(write_clip(tmp_path / "a.mp4", "trim=end=2"), bundle, settings)
    assert (result.analyzed_s, [gap.cause for gap in result.gaps]) == (0, ["no alarm type on"])


def test_scan_with_only_an_incomplete_baseline_analyzes_nothing(bundle, tmp_path):
    settings = DetectionSettings(kinds=("unusual",), kinds_off=(*bundle.manifest.kinds, "person_down"))
    result = scan_file(write_clip(tmp_path / "a.mp4", "trim=end=2"), bundle, settings)
    assert (result.analyzed_s, [gap.cause for gap in result.gaps]) == (0, ["still learning"])


def test_initial_burst_does_not_hide_a_low_frame_rate(bundle, shared):
    result = scan_file(shared / "field-inputs/one-fps-with-burst.mp4", bundle)
    assert result.is_frame_rate_too_low and result.analyzed_s < result.duration_s / 2
    assert not [
        gap for gap in result.gaps for event in result.events if gap.start_s < event.start_s < gap.end_s
    ]
