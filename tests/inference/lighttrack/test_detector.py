"""The shipped LightTrack model, end to end."""

import json
import shutil

import pytest

from lightanomaly.inference.bundle import load_bundle, seal_bundle
from lightanomaly.inference.lighttrack.heads import read_heads
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.training.heads.feature_sequence import TrackFeatureSequence
from lightanomaly.vision.zones import Zone
from tests.support.scenes import DEMO_PATH, get_synthetic_clip


def test_the_default_model_fits_in_ten_megabytes():
    assert sum(path.stat().st_size for path in load_bundle().directory.iterdir()) < 10_000_000


def test_format_2_bundle_without_action_classifiers_raises_alarms(cli, tmp_path):
    default = load_bundle()
    old = shutil.copytree(default.directory, tmp_path / "old", ignore=shutil.ignore_patterns("closeup*"))
    seal_bundle(old, default.manifest.model_copy(update={"format": 2}))
    lines = cli(
        "scan", DEMO_PATH, get_synthetic_clip("fight").path, "--model", old, "--json"
    ).stdout.splitlines()
    assert sorted(e["kind"] for line in lines for e in json.loads(line)["events"]) == ["fall", "violence"]


def test_assault_alarms_and_embrace_does_not():
    def detect_kinds(action):
        return {e.kind for e in scan_file(get_synthetic_clip(action, fps=10).path, load_bundle()).events}

    assert (detect_kinds("assault"), detect_kinds("embrace")) == ({"violence"}, set())


def test_a_real_fall_alarms_once(cli, shared):
    result = json.loads(cli("scan", shared / "footage/urfall/fall/fall-01.mp4", "--json").stdout)
    [event] = result["events"]
    assert event["kind"] == "fall" and 2.73 < event["start_s"] < 3.73 + 1.5


def test_cached_features_reproduce_pipeline_records():
    bundle, steps = load_bundle(), []
    result = scan_file(DEMO_PATH, bundle, on_step=steps.append)
    expected = [record for step in steps for record in step.records if "fall" in record.scores]
    replayed_records = TrackFeatureSequence.from_steps(steps, result.analyzed_s).compute_records(
        read_heads(bundle)
    )
    assert expected and [(r.time, r.track) for r in replayed_records] == [(r.time, r.track) for r in expected]
    assert [r.scores["fall"] for r in replayed_records] == pytest.approx(
        [r.scores["fall"] for r in expected], abs=1e-4
    )


@pytest.mark.parametrize("kind", ["ignore", "privacy"])
def test_fall_alarms_only_outside_an_excluding_zone(kind):
    def detect_kinds(left, right):
        zone = Zone(kind=kind, points=((left, 0), (right, 0), (right, 1), (left, 1)))
        return [e.kind for e in scan_file(DEMO_PATH, load_bundle(), DetectionSettings(zones=(zone,))).events]

    assert (detect_kinds(0.25, 1), detect_kinds(0, 0.1)) == ([], ["fall"])


def test_rule_kinds_work_with_lightanomalynet(cli):
    clip = get_synthetic_clip("walk")
    result = cli("scan", clip.path, "--model", "lightanomalynet", "--kinds", "intrusion", "--json")
    assert "intrusion" in [event["kind"] for event in json.loads(result.stdout)["events"]]
