"""Installation of the backbones from a directory, with checkpoints that must be rejected."""

from dataclasses import replace

import numpy as np
import pytest

from lightanomaly.inference.verifier import weights
from lightanomaly.inference.verifier.backbone import SIGLIP, XCLIP, Encoder, WeightsError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTANOMALY_MODEL_CACHE", str(tmp_path / "cache"))


def test_directory_without_the_checkpoint_is_reported_with_its_url(tmp_path):
    with pytest.raises(WeightsError, match=f"{XCLIP.repository}/resolve/{XCLIP.revision}"):
        weights.install_backbones(tmp_path)
    assert not weights.is_installed()


def test_checkpoint_with_another_hash_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "BACKBONES", [replace(XCLIP, size_bytes=4)])
    (tmp_path / "renamed.safetensors").write_bytes(b"1234")
    with pytest.raises(WeightsError, match=r"renamed\.safetensors has SHA-256"):
        weights.install_backbones(tmp_path)
    assert not weights.is_installed()


def test_cache_path_that_is_a_file_is_reported(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(WeightsError, match="cannot be installed"):
        weights.install_backbones(tmp_path)


def test_corrupt_converted_backbone_is_reported():
    SIGLIP.converted_path.parent.mkdir()
    SIGLIP.converted_path.write_bytes(b"truncated")
    with pytest.raises(WeightsError, match="lightanomaly setup"):
        Encoder(SIGLIP).embed_crops(np.zeros((1, 224, 224, 3), np.uint8))
