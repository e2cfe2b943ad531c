"""Tuning recommendations derived from classified incidents."""

import pytest

from lightanomaly.incidents.models import Incident
from tests.support.rtsp import find_free_port

CORNER_BOX = (0.8, 0.0, 0.9, 0.2)
SCATTERED_BOXES = [(x, 0.4, x + 0.1, 0.9) for x in (0.0, 0.3, 0.6, 0.9)]


FAINT_FALLS = [{"box": box, "score": 0.7} for box in SCATTERED_BOXES]
FAINT_RUNS = [{"box": box, "score": 0.6, "kind": "running"} for box in SCATTERED_BOXES]


@pytest.mark.parametrize(
    ("false", "real", "advice"),
    [
        ([{"box": CORNER_BOX}] * 4, [], "top right of the picture"),
        ([{"box": CORNER_BOX}] * 4, [{"box": CORNER_BOX}], "Retrain"),
        (
            FAINT_FALLS,
            [{}],
            "“low” for Fall only would have prevented 4 of them. Cost: it would have missed 0 of 1",
        ),
        (FAINT_FALLS, [], "Retrain"),
        (FAINT_FALLS, [{"score": 0.7}], "Retrain"),
        (FAINT_FALLS, [{}, {"score": 0.7, "camera_id": "hall"}], "Retrain"),
        ([*FAINT_RUNS, *FAINT_FALLS[:3]], [{"score": 0.6}], "“low” for Running only would have prevented 4"),
        (FAINT_RUNS, [FAINT_RUNS[0] | {"camera_id": "hall"}, {"kind": "running"}], "missed 1 of 2"),
        ([{"box": box, "kind": "unusual"} for box in SCATTERED_BOXES], [], "Teach the camera"),
    ],
)
def test_recommendation_never_suppresses_genuine_alarm(fake_pipeline, start_engine, false, real, advice):
    engine = start_engine(kinds=("running", "unusual"))
    for name in ("hall", "yard"):
        engine.save_camera(name, f"rtsp://127.0.0.1:{find_free_port()}/{name}")
    assert engine.get_recommendation() is None
    default_fields = {
        "camera_id": "yard",
        "camera_name": "yard",
        "kind": "fall",
        "score": 0.99,
        "model": "fake",
        "verdict": "false",
    }
    incident_fields = [*false, *({"verdict": "real"} | item for item in real), {"camera_id": "hall"}]
    engine.store.save_incidents((Incident(**default_fields | fields), None) for fields in incident_fields)
    recommendation = engine.get_recommendation()
    assert (recommendation.camera_id, recommendation.false_alarms) == ("yard", 4)
    assert recommendation.kind == (default_fields | false[0])["kind"]
    assert advice in recommendation.text and "cost" in recommendation.text.lower()
