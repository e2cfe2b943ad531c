"""Retraining changes alarms also where the verifier, not the first stage, is wrong."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.inference.bundle import BundleError, load_bundle, seal_bundle
from lightanomaly.inference.verifier.exemplars import Exemplars, read_exemplars, write_exemplars
from lightanomaly.inference.verifier.heads import read_verifier_heads, write_verifier_heads
from lightanomaly.scan.single_file import scan_file
from lightanomaly.training.heads.fine_tuning import fine_tune_bundle
from tests.support.scenes import DEMO_PATH


def create_biased_bundle(directory, fall_bias):
    """Return the default bundle with `fall_bias` added to the verifier's logit."""
    bundle = load_bundle()
    heads = read_verifier_heads(bundle)
    shutil.copytree(bundle.directory, directory)
    write_verifier_heads(
        directory, heads | {"fall": replace(heads["fall"], bias=heads["fall"].bias + fall_bias)}
    )
    return seal_bundle(directory, bundle.manifest)


def list_event_kinds(bundle):
    return [event.kind for event in scan_file(DEMO_PATH, bundle).events]


def test_retraining_recovers_a_dismissed_event_until_it_is_relabeled(verifier_weights, tmp_path):
    base = create_biased_bundle(tmp_path / "base", fall_bias=-12)
    assert list_event_kinds(base) == []
    retrained_bundle, _ = fine_tune_bundle(
        [LabeledClip(DEMO_PATH, "fall", ((4.0, 7.0),))], base, tmp_path / "one"
    )
    assert list_event_kinds(retrained_bundle) == ["fall"]
    relabeled_bundle, _ = fine_tune_bundle(
        [LabeledClip(DEMO_PATH, "normal")], retrained_bundle, tmp_path / "two"
    )
    assert read_exemplars(relabeled_bundle) == {}


def test_retraining_removes_a_false_alarm_that_the_verifier_is_confident_of(verifier_weights, tmp_path):
    base = create_biased_bundle(tmp_path / "base", fall_bias=6)
    retrained_bundle, _ = fine_tune_bundle([LabeledClip(DEMO_PATH, "normal")], base, tmp_path / "one")
    assert read_exemplars(retrained_bundle)["fall"].corrections.min() < 0
    assert list_event_kinds(retrained_bundle) == []


def test_correction_applies_only_near_its_exemplar():
    basis = np.eye(768, dtype=np.float32)
    exemplars = Exemplars(basis[:2].astype(np.float16), np.array([-4, 0], np.float32), np.array(["a", "b"]))
    queries = basis[0], basis[1], 0.9 * basis[0] + 0.19**0.5 * basis[2]
    assert [exemplars.compute_correction("fall", query) for query in queries] == [-4, 0, 0]


def test_invalid_exemplars_are_rejected(tmp_path):
    bundle = create_biased_bundle(tmp_path / "model", fall_bias=0)
    write_exemplars(bundle.directory, {"fall": Exemplars(np.zeros((1, 3)), np.zeros(1), np.array(["a"]))})
    with pytest.raises(BundleError, match="shapes"):
        read_exemplars(seal_bundle(bundle.directory, bundle.manifest))
