"""Tests of threshold calibration."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.training.calibration import calibrate_thresholds
from lightanomaly.vision.kinds import SENSITIVITIES
from tests.support.predictions import build_predictions, probabilities


def calibrate_on_peaks(events, normals):
    clips = [build_predictions("fall", (1, "fall", p), duration_s=5) for p in events]
    clips += [build_predictions("normal", (1, "fall", p), duration_s=5) for p in normals]
    return calibrate_thresholds(clips, "fall")


@given(st.lists(probabilities, max_size=12), st.lists(probabilities, max_size=12))
def test_thresholds_decrease_with_sensitivity(events, normals):
    values = [calibrate_on_peaks(events, normals)[level] for level in SENSITIVITIES]
    assert values == sorted(set(values), reverse=True) and values[0] < 1 and values[-1] > 0


@pytest.mark.parametrize(("normal", "event"), [(0.05, 0.4), (0.3, 0.9), (0.9, 0.99)])
def test_threshold_separates_event_and_normal_scores(normal, event):
    assert normal < calibrate_on_peaks([event] * 20, [normal] * 20)["normal"] < event


def test_uninformative_scores_give_bounded_thresholds():
    scores = [n / 100 for n in range(1, 100)]
    thresholds = calibrate_on_peaks(scores, scores)
    assert thresholds["lowest"] < 0.95 and thresholds["highest"] > 0.45
