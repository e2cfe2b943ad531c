"""The candidate selector: which score peaks are verified, and when."""

import numpy as np
import pytest

from lightanomaly.inference.verifier.candidates import CandidateSelector
from lightanomaly.vision.detections import TrackScores

BOXES = ((0.1, 0.1, 0.3, 0.6), (0.6, 0.1, 0.8, 0.6))


def select_candidates(*track_scores, kind="fall", first_step=0, selector=None):
    """Return (emission step or None at the flush, peak step, track) for one score series per track."""
    selector, emitted_candidates = selector or CandidateSelector(), []
    for step, scores in enumerate(zip(*track_scores, strict=True), first_step):
        records = [TrackScores(step / 5, i, BOXES[i], {kind: score}) for i, score in enumerate(scores)]
        emitted_candidates += [(step, candidate) for candidate in selector.push_records(step / 5, records)]
    emitted_candidates += [(None, candidate) for candidate in selector.flush_candidates()]
    return [(step, round(candidate.time_s * 5), candidate.track_id) for step, candidate in emitted_candidates]


def test_peak_is_emitted_once_after_the_lookahead():
    assert select_candidates([0, 0.2, 0.9, 0.5, 0.1, 0, 0, 0, 0, 0]) == [(6, 2, 0)]


def test_scores_under_the_proposal_threshold_give_no_candidate():
    assert select_candidates([0.02] * 20) == []


def test_plateau_gives_its_first_record():
    assert select_candidates([0.8] * 6 + [0] * 6) == [(4, 0, 0)]


def test_flush_emits_a_peak_at_the_end_of_input_and_resets():
    selector = CandidateSelector()
    assert select_candidates([0, 0, 0.9], selector=selector) == [(None, 2, 0)]
    assert select_candidates([0, 0, 0.1], selector=selector) == [(None, 2, 0)]


def test_disabled_kind_gives_no_candidate():
    assert select_candidates([0.9], kind="violence", selector=CandidateSelector(["fall", "running"])) == []


@pytest.mark.parametrize(("second_score", "expected_tracks"), [(0.1, [0]), (0.6, [0, 1])])
def test_distant_track_masks_only_a_weak_peak(second_score, expected_tracks):
    selected_candidates = select_candidates([0.9, 0, 0], [0, 0, second_score])
    assert [track for _, _, track in selected_candidates] == expected_tracks


@pytest.mark.parametrize("seed", range(10))
def test_selection_does_not_depend_on_the_start_time(seed):
    scores = np.random.default_rng(seed).random((2, 150)) ** 8
    complete_candidates = [item for item in select_candidates(*scores) if item[1] >= 63]
    assert complete_candidates
    assert [
        item for item in select_candidates(*scores[:, 50:], first_step=50) if item[1] >= 63
    ] == complete_candidates
