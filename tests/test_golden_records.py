"""Compares the pipeline's records and events on seeded synthetic clips with stored golden output.

A refactoring must leave the golden output unchanged. After an intended change of the scores (a new model, or
a new `PIPELINE_VERSION`), rewrite it with `python -m tests.test_golden_records`.
"""

import json
import tempfile
from pathlib import Path

import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from tests.support.scenes import generate_unoccluded_scene
from tools.synthetic import create_distractor
from tools.synthetic.video import write_video

GOLDEN_DIRECTORY = Path(__file__).parent / "data" / "golden_records"
# SIMD kernels round differently on other CPUs. Step times, track ids and events must match exactly.
SCORE_TOLERANCE = 0.02
BOX_TOLERANCE = 0.005
FRAME_RATE_HZ = 10
WHOLE_FRAME = [[0, 0], [1, 0], [1, 1], [0, 1]]
ZONE_SETTINGS = {
    "kinds": ["running", "loitering", "intrusion"],
    "loiter_s": 3,
    "zones": [
        {"kind": "intrusion", "points": [[0.4, 0], [1, 0], [1, 1], [0.4, 1]]},
        {"kind": "loitering", "points": WHOLE_FRAME},
        {"kind": "privacy", "points": [[0, 0], [0.15, 0], [0, 0.15]]},
    ],
}
CASES = {
    "fall": {"action": "fall_forward", "duration_s": 24},
    "fight": {"action": "fight", "bystander_count": 1},
    "sitting_in_rain": {"action": "sit", "overlay": "rain"},
    "running_through_zones": {"action": "run", "settings": ZONE_SETTINGS},
    "loitering": {"action": "wave", "settings": ZONE_SETTINGS},
    "unusual_motion": {"action": "fight", "settings": {"kinds": ["unusual"]}},
    "paper_model": {"action": "fall_sideways", "model": "lightanomalynet", "settings": ZONE_SETTINGS},
}


def write_clip(path, action, duration_s=None, bystander_count=0, overlay=None):
    """Encode losslessly, so that the frames do not depend on the encoder's version."""
    scene = generate_unoccluded_scene(action, 0, (320, 240), 0.5, bystander_count)
    if overlay:
        scene.overlays.append(create_distractor(overlay, 0))
    return write_video(path, scene.render_frame, duration_s or scene.duration_s, FRAME_RATE_HZ, crf=0)


def run_pipeline(pipeline, path):
    with FileSource(path) as source:
        results = [pipeline.process_frame(frame) for frame in source.read_frames()]
    return [result for result in [*results, pipeline.flush_events()] if result]


def fit_baseline(bundle, settings, directory):
    """Fit a motion baseline to a walking person, and declare it complete so that the rule is active."""
    baseline = MotionBaseline()
    baseline.is_fitting = True
    run_pipeline(Pipeline(bundle, settings, baseline), write_clip(directory / "baseline.mp4", "walk"))
    arrays = baseline.to_arrays()
    return MotionBaseline({key: array if key == "version" else array * 100 for key, array in arrays.items()})


def compute_rows(name, directory):
    """Return a row for each step, record and event change: [exact values, box, approximate values]."""
    case = CASES[name]
    bundle = load_bundle(case.get("model"))
    settings = DetectionSettings.model_validate(case.get("settings", {}))
    baseline = fit_baseline(bundle, settings, directory) if "unusual" in settings.kinds else None
    clip_options = case["action"], case.get("duration_s"), case.get("bystander_count", 0), case.get("overlay")
    path = write_clip(directory / "clip.mp4", *clip_options)
    rows = []
    for result in run_pipeline(Pipeline(bundle, settings, baseline), path):
        if result.is_scored:
            rows.append([["step", result.time], [], {"motion": result.motion_fraction}])
        for record in result.records:
            rows.append([["record", record.time, record.track, record.down_s], record.box, {**record.scores}])
        for change in result.changes:
            event = change.event
            identity = [change.change, event.kind, event.start_s, event.end_s, event.track, event.stayed_down]
            rows.append([identity, event.box, {"score": event.score}])
    return json.loads(json.dumps(rows, default=float), parse_float=lambda text: round(float(text), 4))


@pytest.mark.parametrize("name", CASES)
def test_records_and_events_match_golden_output(name, tmp_path):
    lines = (GOLDEN_DIRECTORY / f"{name}.jsonl").read_text().splitlines()
    expected_rows, rows = [json.loads(line) for line in lines], compute_rows(name, tmp_path)
    assert [row[0] for row in rows] == [row[0] for row in expected_rows]
    for (identity, box, scores), (_, expected_box, expected_scores) in zip(rows, expected_rows, strict=True):
        assert box == pytest.approx(expected_box, abs=BOX_TOLERANCE), identity
        assert scores == pytest.approx(expected_scores, abs=SCORE_TOLERANCE), identity


def write_golden_output():
    GOLDEN_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in CASES:
        with tempfile.TemporaryDirectory() as directory:
            lines = [json.dumps(row) + "\n" for row in compute_rows(name, Path(directory))]
        (GOLDEN_DIRECTORY / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    write_golden_output()
