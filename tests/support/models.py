"""Model bundles that differ from the shipped one in a known way."""

import shutil
from dataclasses import replace

import numpy as np

from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle, seal_bundle
from lightanomaly.inference.lighttrack.heads import read_heads, write_heads
from lightanomaly.inference.lighttrack.replay_file import read_replay
from lightanomaly.training.heads.replay_buffer import write_replay


def create_shifted_model(directory, name="shifted", **shifts):
    """Write a copy of the shipped model, with `shifts` added to the logits of its heads and base heads."""
    shipped_bundle = load_bundle(DEFAULT_MODEL)
    shutil.copytree(shipped_bundle.directory, directory)
    heads = {
        kind: replace(head, bias=head.bias + np.float32(shifts.get(kind, 0)))
        for kind, head in read_heads(shipped_bundle).items()
    }
    write_heads(directory, heads)
    replay_buffers = {
        kind: replace(replay_buffer, base_head=heads[kind])
        for kind, replay_buffer in read_replay(shipped_bundle).items()
    }
    write_replay(directory, replay_buffers, heads)
    return seal_bundle(directory, shipped_bundle.manifest.model_copy(update={"name": name}))
