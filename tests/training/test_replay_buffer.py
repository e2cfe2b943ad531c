"""Tests of the replay buffer: its partitions, size limit and older format."""

import numpy as np

from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle, seal_bundle
from lightanomaly.inference.lighttrack.heads import HEADS_FILE, read_heads
from lightanomaly.inference.lighttrack.replay_file import REPLAY_FILE, Bag, ReplayBuffer, read_replay
from lightanomaly.training.heads.replay_buffer import build_replay_buffer, write_replay
from lightanomaly.training.heads.residual_fit import create_inactive_head, fit_kind_head
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES
from tests.support.models import create_shifted_model


def test_validation_partition_has_complete_groups_of_every_source():
    def create_bag(group, is_positive):
        return Bag(np.full((9, len(FEATURE_SERIES)), group, np.float32), is_positive, f"set {group % 2}")

    groups = {str(group): [create_bag(group, True), create_bag(group, False)] for group in range(24)}
    buffer = build_replay_buffer(groups, create_inactive_head(), {})
    rehearsal_groups, validation_groups = (
        {bag.features[0, 0] for bag in partition} for partition in (buffer.rehearsal, buffer.validation)
    )
    assert not rehearsal_groups & validation_groups and len(rehearsal_groups) > 2 * len(validation_groups)
    assert len({(bag.source, bag.is_positive) for bag in buffer.validation}) == 4


def test_replay_file_size_is_bounded(tmp_path):
    model = create_shifted_model(tmp_path / "model")
    shipped_buffers, rng = read_replay(load_bundle(DEFAULT_MODEL)), np.random.default_rng(0)
    local = [
        Bag(rng.normal(size=(5, len(FEATURE_SERIES))).astype(np.float32), n < 30, f"clip {n % 300}")
        for n in range(6000)
    ]
    extended_buffers = {
        kind: ReplayBuffer(
            buffer.base_head, buffer.source_weights, buffer.rehearsal, buffer.validation, local
        )
        for kind, buffer in shipped_buffers.items()
    }
    write_replay(model.directory, extended_buffers, read_heads(model))
    assert (model.directory / REPLAY_FILE).stat().st_size < 5e6
    for kind, buffer in read_replay(seal_bundle(model.directory, model.manifest)).items():
        assert (len(buffer.rehearsal), len(buffer.validation)) == (
            len(shipped_buffers[kind].rehearsal),
            len(shipped_buffers[kind].validation),
        )
        assert sum(bag.is_positive for bag in buffer.local) == 30
        assert len({bag.source for bag in buffer.local}) == 300


def test_format_1_bundle_keeps_smoothing_and_can_be_fine_tuned(tmp_path):
    """Format 1 does not store the smoothing length, which is 4 steps for violence and 1 for other kinds."""
    bundle = create_shifted_model(tmp_path / "old")
    for name in (HEADS_FILE, REPLAY_FILE):
        with np.load(bundle.get_file_path(name)) as npz_file:
            arrays = {key: value for key, value in npz_file.items() if not key.endswith(".steps")}
        np.savez(
            bundle.get_file_path(name), **arrays | ({"format": np.array(1)} if "format" in arrays else {})
        )
    old = seal_bundle(bundle.directory, bundle.manifest.model_copy(update={"format": 1}))
    buffers = read_replay(old)
    assert {kind: head.smoothing_steps for kind, head in read_heads(old).items()} == {
        "fall": 1,
        "violence": 4,
    }
    events = [bag for bag in buffers["violence"].validation if bag.is_positive]
    assert fit_kind_head("violence", events[:5], buffers, seed=0).smoothing_steps == 4
