"""The verifier on the real backbones."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from lightanomaly.inference.bundle import BundleError, load_bundle, seal_bundle
from lightanomaly.inference.verifier.backbone import BACKBONES, Encoder
from lightanomaly.inference.verifier.candidates import Candidate
from lightanomaly.inference.verifier.crops import FRAME_SIDE_PX, FrameBuffer
from lightanomaly.inference.verifier.heads import VerifierHead, write_verifier_heads
from lightanomaly.inference.verifier.verifier import Verifier
from lightanomaly.video.file.source import FileSource

REFERENCE_PATH = Path(__file__).parents[2] / "data" / "backbone_embeddings.npz"
"""The float32 outputs of the transformers implementations for `draw_crops`."""


def draw_crops():
    """Return eight frames of a disk that rolls past a bar, on a color gradient."""
    rows, columns = np.mgrid[:224, :224]
    crops = np.tile(np.dstack([rows, columns, 223 - rows]).astype(np.uint8), (8, 1, 1, 1))
    for index, crop in enumerate(crops):
        crop[40:200, 150:170] = (20, 90, 20)
        cv2.circle(crop, (30 + 20 * index, 160), 25, (250, 240, 30), cv2.FILLED)
    return crops


@pytest.mark.parametrize("backbone", BACKBONES, ids=lambda backbone: backbone.architecture)
def test_int8_graph_matches_the_reference_implementation(verifier_weights, backbone):
    expected = np.load(REFERENCE_PATH)[backbone.architecture].astype(np.float32)
    embedding = Encoder(backbone).embed_crops(draw_crops()[: backbone.frame_count])
    assert embedding @ expected / np.linalg.norm(expected) > 0.98


@pytest.mark.parametrize(
    ("kind", "path", "time_s", "box", "is_event"),
    [
        ("fall", "urfall/fall/fall-01.mp4", 3.6, (0.2, 0.4, 0.7, 1.0), True),
        ("fall", "ordinary/normal/sbi-hallandmonitor.mp4", 3.0, (0.2, 0.2, 0.5, 0.8), False),
        ("violence", "ut-interaction/violence/kick-001.mp4", 1.6, (0.1, 0.1, 0.9, 0.9), True),
        ("violence", "ordinary/normal/walkway-01.mp4", 3.0, (0.4, 0.4, 0.6, 0.7), False),
    ],
)
def test_crops_decide_between_equal_first_stage_scores(
    verifier_weights, shared, kind, path, time_s, box, is_event
):
    buffer = FrameBuffer()
    with FileSource(shared / "footage" / path) as source:
        for frame in source.read_frames(0, time_s + 0.8):
            buffer.add_frame(frame.time_s, frame.to_rgb(FRAME_SIDE_PX).view)
    candidate = Candidate(kind, time_s, 0, box, 0.6)
    assert (
        Verifier(load_bundle()).verify_candidate(candidate, buffer.extract_crops(candidate)) > 0.5
    ) == is_event


@pytest.mark.parametrize(
    ("weights", "message"), [(np.zeros(3), "shape"), (np.full(768, np.nan), "not finite")]
)
def test_invalid_heads_are_rejected(tmp_path, weights, message):
    bundle = load_bundle()
    directory = shutil.copytree(bundle.directory, tmp_path / "model")
    write_verifier_heads(directory, {"fall": VerifierHead(weights, 1.0, 0.0)})
    with pytest.raises(BundleError, match=message):
        Verifier(seal_bundle(directory, bundle.manifest))
