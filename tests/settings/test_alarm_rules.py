"""Rules per kind: their storage, and their isolation from the rules of other kinds."""

import math
import random
from datetime import datetime, time, timedelta
from functools import cache
from types import SimpleNamespace

import pytest

from lightanomaly.incidents.models import Incident
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import PipelineResult, get_thresholds
from lightanomaly.inference.verifier.decision import EventDecider
from lightanomaly.live.analysis.incident_builder import IncidentBuilder
from lightanomaly.live.source_config import PipelineConfig, SourceConfig
from lightanomaly.live.source_state import SourceState
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.settings.schema import DAYS, AlarmRule, Camera, DetectionSettings, ScheduleInterval
from lightanomaly.settings.store import SettingsError, SettingsStore
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.ignore_zones import apply_ignore_zones
from lightanomaly.vision.kinds import RULE_KINDS, SENSITIVITIES
from lightanomaly.vision.priority import LIFE_SAFETY_KINDS, PRIORITIES
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from lightanomaly.vision.zones import Zone

OTHER_KINDS = ("violence", *RULE_KINDS)
WHOLE_FRAME = ((0, 0), (1, 0), (1, 1), (0, 1))
LEFT_HALF = ((0, 0), (0.5, 0), (0.5, 1), (0, 1))
INACTIVE_SCHEDULE = (ScheduleInterval(days=(DAYS[(datetime.now() + timedelta(days=3)).weekday()],)),)
load_default_bundle = cache(load_bundle)
SETTINGS_TEXT = """
[[cameras]]
name = "Hall"
source = "rtsp://192.0.2.10/hall"
schedule = [{ start = "18:00", end = "7:00" }]

[cameras.watch]
sensitivity = "low"  # A comment.
zones = [{ kind = "ignore", applies_to = ["Violence"], points = [[0, 0], [1, 0], [1, 1]] }]

[cameras.watch.rules.fall]
sensitivity = "High"
schedule = []
"""


def generate_steps(rng):
    """Return steps in which three people have bursts of every kind's score."""
    boxes = [(left, 0.2, left + 0.1, 0.9) for left in (0.1, 0.45, 0.8)]
    return [
        [
            TrackScores(
                float(time_s),
                track,
                box,
                {kind: rng.random() * (rng.random() < 0.2) for kind in (*LIFE_SAFETY_KINDS, *OTHER_KINDS)},
                down_s=max(0, time_s - 30) * (track == 0),
            )
            for track, box in enumerate(boxes)
        ]
        for time_s in range(60)
    ]


def raise_alarms(steps, settings, snooze_deadlines=None, schedule=()):
    """Apply zones, thresholds and arming to `steps` as the live engine does, and return the alarm queue."""
    bundle, incidents = load_default_bundle(None), {}
    config = PipelineConfig(bundle, settings, get_thresholds(bundle, settings), MotionBaseline())
    camera = Camera(name="Hall", source="rtsp://127.0.0.1/hall", watch=settings, schedule=schedule)
    source_state = SourceState(
        SourceConfig(camera, config, snooze_deadlines=snooze_deadlines or {}), is_live=True
    )

    def create_incident(incident, _jpeg):
        incidents[incident.id] = incident.model_copy(update={"number": len(incidents)})

    def update_incident(incident_id, update):
        incidents[incident_id] = incidents[incident_id].model_copy(update=update)
        return incidents[incident_id]

    sink = SimpleNamespace(
        create_incident=create_incident,
        update_incident=update_incident,
        reraise_alarm=lambda incident_id, _change, update: update_incident(incident_id, update),
    )
    builder, decider = IncidentBuilder(source_state, sink), EventDecider(config.thresholds, None, None)
    for step in steps:
        decider.push_step(step[0].time, apply_ignore_zones(step, settings.zones), None)
        result = PipelineResult(step[0].time, True, (), tuple(decider.collect_decisions()[0]), 0.0)
        builder.process_result(result, config, None, is_end_of_input=False)
    return sorted(incidents.values(), key=lambda incident: incident.priority_key)


def summarize_alarms(alarms):
    return [(a.kind, a.media_s, a.box, a.score, a.duration_s, a.stayed_down, a.rank) for a in alarms]


@pytest.mark.parametrize("seed", range(30))
def test_changes_to_other_kinds_leave_fall_alarms_identical_and_first(seed):
    rng = random.Random(seed)
    steps = generate_steps(rng)
    settings = DetectionSettings(sensitivity=rng.choice(SENSITIVITIES[1:]), kinds=RULE_KINDS)
    original_alarms = raise_alarms(steps, settings)
    expected = summarize_alarms(alarm for alarm in original_alarms if alarm.kind in LIFE_SAFETY_KINDS)
    snooze_deadlines = {kind: math.inf for kind in OTHER_KINDS if rng.random() < 0.3}
    for kind in OTHER_KINDS:
        settings = settings.replace_rule(
            kind,
            sensitivity=rng.choice(SENSITIVITIES),
            priority=rng.choice(PRIORITIES),
            schedule=rng.choice((None, (), INACTIVE_SCHEDULE)),
        )
    zones = tuple(
        Zone(
            kind="ignore", points=rng.choice((WHOLE_FRAME, LEFT_HALF)), applies_to=rng.sample(OTHER_KINDS, 2)
        )
        for _ in range(rng.randrange(3))
    )
    kinds_off = tuple(rng.sample(OTHER_KINDS, rng.randrange(3)))
    alarms = raise_alarms(
        steps, settings.model_copy(update={"zones": zones, "kinds_off": kinds_off}), snooze_deadlines
    )
    assert expected and summarize_alarms(alarms[: len(expected)]) == expected
    assert not any(alarm.kind in LIFE_SAFETY_KINDS for alarm in alarms[len(expected) :])
    assert summarize_alarms(alarms) != summarize_alarms(original_alarms)


@pytest.mark.parametrize(
    ("fields", "options", "expected_kinds"),
    [
        ({}, {}, {"fall", "violence"}),
        ({}, {"snooze_deadlines": {"violence": math.inf}}, {"fall"}),
        ({}, {"snooze_deadlines": {None: math.inf}}, set()),
        ({}, {"schedule": INACTIVE_SCHEDULE}, set()),
        ({"rules": {"fall": {"schedule": ()}}}, {"schedule": INACTIVE_SCHEDULE}, {"fall"}),
        ({"rules": {"violence": {"schedule": INACTIVE_SCHEDULE}}}, {}, {"fall"}),
        ({"zones": [Zone(kind="ignore", points=WHOLE_FRAME)]}, {}, set()),
        ({"zones": [Zone(kind="ignore", points=WHOLE_FRAME, applies_to=("violence",))]}, {}, {"fall"}),
    ],
)
def test_rule_suppresses_its_kind_and_camera_setting_suppresses_all(fields, options, expected_kinds):
    alarms = raise_alarms(generate_steps(random.Random(0)), DetectionSettings(**fields), **options)
    assert {alarm.kind for alarm in alarms} & {"fall", "violence"} == expected_kinds


def test_alarm_has_the_priority_of_its_kind_and_the_name_of_its_zone():
    zones = (
        Zone(kind="intrusion", points=LEFT_HALF, name="Door"),
        Zone(kind="intrusion", points=WHOLE_FRAME),
    )
    settings = DetectionSettings(kinds=("intrusion",), zones=zones).replace_rule(
        "intrusion", priority="highest"
    )
    alarms = raise_alarms(generate_steps(random.Random(1)), settings)
    kinds = list(dict.fromkeys(alarm.kind for alarm in alarms if alarm.kind != "person_down"))
    assert kinds == ["fall", "intrusion", "violence"]
    assert all(
        alarm.zone == ("Door" if alarm.kind == "intrusion" and alarm.box[0] < 0.5 else "") for alarm in alarms
    )
    assert any(alarm.zone for alarm in alarms)


def test_incident_stored_without_priority_gets_the_default_of_its_kind():
    text = '{"camera_id": "a", "camera_name": "A", "kind": "%s", "score": 1}'
    priorities = [
        Incident.model_validate_json(text % kind).priority for kind in ("fall", "violence", "smoke")
    ]
    assert priorities == ["highest", "high", "medium"]


def test_rules_are_read_edited_and_removed_in_the_settings_file(tmp_path):
    (path := tmp_path / "settings.toml").write_text(SETTINGS_TEXT)
    store = SettingsStore(path)
    (camera,) = store.current.cameras
    assert camera.watch.rules == {"fall": AlarmRule(sensitivity="high", schedule=())}
    assert camera.watch.zones[0].applies_to == ("violence",)
    assert camera.watch.get_schedule("violence", camera.schedule)[0].start == time(18)
    for settings in (
        camera.watch.replace_rule("violence", schedule=INACTIVE_SCHEDULE, priority="low"),
        camera.watch.replace_rule("violence", schedule=()),
        camera.watch.replace_rule("fall", sensitivity=None, schedule=None),
    ):
        store.update_values(cameras=(camera.model_copy(update={"watch": settings}),))
        assert SettingsStore(path).current.cameras[0].watch == settings
        assert "# A comment." in path.read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"High"', '"loud"', "line 12: .*sensitivity"), ('"ignore"', '"privacy"', "only for ignore zones")],
)
def test_invalid_rule_is_rejected_with_its_cause(tmp_path, old, new, message):
    (path := tmp_path / "settings.toml").write_text(SETTINGS_TEXT.replace(old, new))
    with pytest.raises(SettingsError, match=message):
        SettingsStore(path)


def test_settings_without_rules_serialize_only_the_keys_that_released_fleet_peers_accept():
    fields = DetectionSettings(zones=(Zone(kind="ignore", points=LEFT_HALF),)).model_dump()
    assert "rules" not in fields and fields["zones"][0].keys() == {"kind", "points", "name"}


def test_scan_key_depends_on_the_kinds_of_an_ignore_zone_but_not_on_sensitivity():
    bundle, zone = load_default_bundle(None), Zone(kind="ignore", points=LEFT_HALF)
    settings = DetectionSettings(zones=(zone,))
    original, sensitive_parameters, narrowed_parameters = (
        ScanParameters.from_bundle(bundle, item)
        for item in (
            settings,
            settings.replace_rule("fall", sensitivity="high"),
            DetectionSettings(zones=(zone.model_copy(update={"applies_to": ("violence",)}),)),
        )
    )
    assert original.cache_key == sensitive_parameters.cache_key != narrowed_parameters.cache_key
    assert (
        sensitive_parameters.thresholds
        == get_thresholds(bundle, sensitive_parameters.watch)
        != original.thresholds
    )
