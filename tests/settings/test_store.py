"""Validation and in-place editing of the settings file, and camera schedules."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lightanomaly.settings.schema import (
    Camera,
    DetectionSettings,
    RetentionSettings,
    ScheduleInterval,
    is_scheduled,
)
from lightanomaly.settings.store import SettingsError, SettingsStore
from lightanomaly.vision.zones import Zone

SETTINGS_TOML = """\
# Ward 3
version = 1

[retention]
days = 14  # the hospital's rule

[[cameras]]
name = "Hall"
source = "rtsp://192.0.2.1/hall"

[[cameras]]
# By the lift
name = "Yard"
source = "rtsp://192.0.2.2/yard"
schedule = [
    { days = ["Monday", "tue"], start = "10:30 pm", end = "6:00" },
]

[cameras.watch]
kinds = ["running"]
sensitivity = "Low"
"""


@pytest.fixture
def path(home):
    home.mkdir()
    (home / "settings.toml").write_text(SETTINGS_TOML)
    return home / "settings.toml"


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ("days = 14", "dais = 14", "line 5: retention.dais: unknown key; did you mean days?"),
        ("days = 14", "days = -1", "line 5: retention.days: "),
        ("days = 14", "days = nan", "line 5: retention.days: "),
        ("days = 14", 'model = "x"', "line 5: retention.model: this key belongs under another heading"),
        ("days = 14", "days = 14 14", "line 5"),
        ('"Low"', '"loud"', "line 21: cameras[2].watch.sensitivity: "),
        ('"running"', '"runing"', "line 20: cameras[2].watch.kinds: runing is not one of"),
        ('"6:00"', '"25:00"', "line 16: cameras[2].schedule[1].end: 25:00 is not a time of day"),
        ('source = "rtsp://192.0.2.2/yard"', "", "line 11: cameras[2].source: is missing"),
        ('source = "rtsp://192.0.2.2/yard"', 'source = "192.0.2.2"', "line 14: cameras[2].source: "),
        ('"Yard"', '"Hall"', "two cameras have the name Hall"),
        ("version = 1", "version = 2", "needs a newer LightAnomaly"),
    ],
)
def test_validation_error_names_key_and_line_and_preserves_file(
    path, original, replacement, expected_message
):
    existing_store = SettingsStore()
    path.write_text(text := SETTINGS_TOML.replace(original, replacement))
    for operation in (SettingsStore, lambda: existing_store.update_values(model="other")):
        with pytest.raises(SettingsError) as error_info:
            operation()
        assert expected_message in str(error_info.value)
    assert path.read_text() == text


def test_monitor_prints_settings_error_in_one_line(path, cli):
    path.write_text(SETTINGS_TOML.replace("days = 14", "dais = 14"))
    result = cli("monitor")
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "line 5" in result.stderr


def test_update_after_file_deletion_preserves_cameras(path):
    store = SettingsStore()
    path.unlink()
    store.update_values(operator="Ada")
    assert len(SettingsStore().current.cameras) == 2


def test_update_preserves_comments_and_external_edits(path):
    store = SettingsStore()
    path.write_bytes(SETTINGS_TOML.replace("Hall", "Lobby").replace("\n", "\r\n").encode("utf-8-sig"))
    store.update_values(retention=RetentionSettings(days=7), operator="Ada")
    lobby_camera, yard_camera = store.current.cameras
    renamed_camera = yard_camera.model_copy(update={"name": "Garden", "armed": False})
    store.update_values(cameras=(lobby_camera, renamed_camera, Camera(name="Door", source="webcam")))
    assert SettingsStore().current == store.current
    assert [camera.name for camera in store.current.cameras] == ["Lobby", "Garden", "Door"]
    assert store.current.cameras[1].id == yard_camera.id
    assert all(
        comment in path.read_text() for comment in ("# Ward 3", "# the hospital's rule", "# By the lift")
    )


points = st.tuples(*[st.floats(0, 1)] * 2)
zones = st.builds(Zone, kind=st.just("privacy"), points=st.tuples(points, points, points), name=st.text())
cameras = st.builds(
    Camera,
    id=st.sampled_from("abcd"),
    name=st.text(min_size=1, max_size=200).filter(str.strip),
    source=st.just("webcam"),
    armed=st.booleans(),
    watch=st.builds(DetectionSettings, zones=st.lists(zones, max_size=2).map(tuple)),
    schedule=st.lists(st.builds(ScheduleInterval, start=st.sampled_from(["8:00", "20:15"])), max_size=2).map(
        tuple
    ),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(cameras, max_size=4, unique_by=(lambda c: c.id, lambda c: c.name)))
def test_saved_cameras_round_trip(path, saved_cameras):
    SettingsStore().update_values(cameras=tuple(saved_cameras))
    assert SettingsStore().current.cameras == tuple(saved_cameras)
    assert "# the hospital's rule" in path.read_text()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="sets the time zone")
def test_schedule_uses_local_time_across_dst_transitions(monkeypatch):
    night_schedule = [ScheduleInterval(days=("sat",), start="22:00", end="06:00")]
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        hours = [
            sum(
                is_scheduled(night_schedule, (saturday_date + timedelta(hours=hour)).astimezone())
                for hour in range(48)
            )
            for saturday_date in (
                datetime(2027, month, day, tzinfo=UTC) for month, day in ((3, 20), (3, 27), (10, 30))
            )
        ]
    time.tzset()
    assert hours == [8, 7, 9]


def test_documented_example_is_valid(path):
    manual_text = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text(encoding="utf-8")
    path.write_text(manual_text.split("```toml\n")[1].split("```")[0])
    (yard_camera,) = SettingsStore().current.cameras
    assert [is_scheduled(yard_camera.schedule, datetime(2027, 1, day, 12)) for day in (1, 2)] == [False, True]
