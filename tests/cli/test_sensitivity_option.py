"""`--sensitivity` with a level for each kind, in `scan`, `monitor` and `evaluate`."""

import json
import shutil

import pytest

from lightanomaly.cli.scan_options import build_detection_settings, parse_sensitivity
from lightanomaly.inference.bundle import load_bundle, seal_bundle
from lightanomaly.live.engine import Engine
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UsageError
from lightanomaly.vision.kinds import SENSITIVITIES
from tests.support.window import write_moving_block_clip


@pytest.fixture
def model(tmp_path):
    """A model for which any motion is a fall at the sensitivities `high` and `highest`, and at no other."""
    bundle, directory, kinds = load_bundle("lightanomalynet"), tmp_path / "model", ("fall",)
    shutil.copytree(bundle.directory, directory)
    thresholds = {level: {"fall": 1e-9 if "high" in level else 1.0} for level in SENSITIVITIES}
    seal_bundle(directory, bundle.manifest.model_copy(update={"kinds": kinds, "thresholds": thresholds}))
    return directory


@pytest.fixture
def clip(tmp_path):
    (tmp_path / "clips/fall").mkdir(parents=True)
    return write_moving_block_clip(tmp_path / "clips/fall/one.mp4")


def test_level_of_a_kind_replaces_the_plain_level_in_every_command(cli, model, clip):
    options = ("--json", "--model", model, "--sensitivity", "fall=high,low")
    scan_result = json.loads(cli("scan", clip, *options).stdout.splitlines()[0])
    assert [event["kind"] for event in scan_result["events"]] == ["fall"]
    lines = map(json.loads, cli("monitor", clip, *options).stdout.splitlines())
    assert [(line["kind"], line["priority"]) for line in lines if line["type"] == "incident"] == [
        ("fall", "highest")
    ]
    metrics = json.loads(cli("evaluate", clip.parents[1], *options).stdout)
    assert (metrics["sensitivity"], metrics["recall"]) == ("low,fall=high", 1)
    assert metrics["by_sensitivity"]["low"]["recall"] == 0


@pytest.mark.parametrize("command", ["scan", "monitor", "evaluate"])
def test_unknown_kind_is_a_usage_error(cli, clip, command):
    process = cli(command, clip.parents[1] if command == "evaluate" else clip, "--sensitivity", "fal=high")
    assert process.returncode == 2 and "Unknown kind fal" in process.stderr


def test_levels_ignore_case_and_spaces():
    assert parse_sensitivity(" Fall = HIGH, low") == {"fall": "high", None: "low"}


@pytest.mark.parametrize(
    "text", ["", "fall", "fall=", "=high", "fall=loud", "fall=low,fall=high", "low,high", "low,"]
)
def test_malformed_levels_are_rejected(text):
    with pytest.raises(UsageError, match="sensitivity"):
        parse_sensitivity(text)


@pytest.mark.parametrize(
    ("option", "expected_levels"),
    [
        ("normal", {"fall": "highest", "violence": "low"}),
        ("violence=lowest", {"fall": "highest", "violence": "lowest"}),
        ("high", {"fall": "high", "violence": "high"}),
        ("high,violence=normal", {"fall": "high", "violence": "normal"}),
    ],
)
def test_option_overrides_only_the_saved_levels_that_it_names(clip, option, expected_levels):
    store, levels = SettingsStore(), load_bundle(None).manifest.thresholds
    store.update_values(
        watch=DetectionSettings(sensitivity="low").replace_rule("fall", sensitivity="highest")
    )
    with Engine(store, detection_overrides=build_detection_settings([], option, [], None, False)) as engine:
        engine.open_source(str(clip))
        (camera,) = engine.get_state().cameras
    assert {
        kind: levels[level][kind] for kind, level in expected_levels.items()
    }.items() <= camera.thresholds.items()
