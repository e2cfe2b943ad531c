"""Installs the backbones: downloads or locates each checkpoint, verifies its hash and converts it."""

import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from lightanomaly.inference.verifier.backbone import BACKBONES, Backbone, WeightsError, get_cache_directory
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.hashing import hash_file

_CHECKPOINT_FILE = "model.safetensors"
_MAX_ETAG_TIMEOUT_S = 600
"""The hub client raises OverflowError if `HF_HUB_ETAG_TIMEOUT` is huge."""
ProgressCallback = Callable[[str, float | None], None]
"""Receives a description of the stage, and its completed fraction if that is known."""


def is_installed() -> bool:
    """Return whether every backbone has been converted into the cache directory."""
    return all(backbone.converted_path.is_file() for backbone in BACKBONES)


def install_backbones(
    source_directory: Path | None = None, report_progress: ProgressCallback = lambda *_: None
) -> None:
    """Convert each backbone that is not installed yet. Concurrent calls wait for each other.

    Args:
        source_directory: Holds the `.safetensors` checkpoints, at any depth and under any names.
            With None they are downloaded into the Hugging Face cache.
        report_progress: Called before each stage, and repeatedly during a download.

    Raises:
        WeightsError: A checkpoint is unavailable or has another hash, or the cache is not writable.
    """
    if is_installed():
        return
    try:
        with FileLock(get_cache_directory() / "install.lock"):
            for backbone in BACKBONES:
                if backbone.converted_path.is_file():
                    continue
                if source_directory is None:
                    message = f"Downloading {backbone.repository} ({backbone.size_bytes / 1e9:.1f} GB)"
                    report_progress(message, None)
                    checkpoint_path = _download_checkpoint(backbone, partial(report_progress, message))
                else:
                    checkpoint_path = _find_checkpoint(backbone, source_directory)
                report_progress(f"Converting {backbone.repository}", None)
                _convert_checkpoint(backbone, checkpoint_path)
    except OSError as error:
        raise WeightsError(f"The weights cannot be installed in {get_cache_directory()}: {error}") from None


def _download_checkpoint(backbone: Backbone, report_fraction: Callable[[float], None]) -> Path:
    etag_timeout_s = os.environ.get("HF_HUB_ETAG_TIMEOUT", "")
    if etag_timeout_s.isdigit() and int(etag_timeout_s) > _MAX_ETAG_TIMEOUT_S:
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_MAX_ETAG_TIMEOUT_S)
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    downloaded_bytes = 0

    class ReportingBar(tqdm):
        """Reports instead of drawing. A download may have two bars, so the higher count applies."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "mininterval": 0.5})

        def display(self, *_: object, **__: object) -> None:
            nonlocal downloaded_bytes
            downloaded_bytes = max(downloaded_bytes, self.n)
            report_fraction(min(1.0, downloaded_bytes / backbone.size_bytes))

    try:
        return Path(
            hf_hub_download(
                backbone.repository, _CHECKPOINT_FILE, revision=backbone.revision, tqdm_class=ReportingBar
            )
        )
    except Exception as error:  # The hub client also raises its HTTP library's exceptions.
        raise WeightsError(f"{backbone.repository} cannot be downloaded: {error}") from None


def _find_checkpoint(backbone: Backbone, source_directory: Path) -> Path:
    for path in sorted(source_directory.rglob("*.safetensors")):
        if path.is_file() and path.stat().st_size == backbone.size_bytes:
            return path
    if converted_path := next(source_directory.rglob(backbone.converted_path.name), None):
        raise WeightsError(
            f"{converted_path.parent} holds weights that are converted already. "
            f"Copy its .onnx files to {get_cache_directory()}"
        )
    raise WeightsError(
        f"{source_directory} has no .safetensors file of {backbone.size_bytes:,} bytes. Copy https://"
        f"huggingface.co/{backbone.repository}/resolve/{backbone.revision}/{_CHECKPOINT_FILE} there"
    )


def _convert_checkpoint(backbone: Backbone, checkpoint_path: Path) -> None:
    from safetensors import safe_open

    from lightanomaly.inference.verifier.architectures import GRAPH_BUILDERS

    sha256 = hash_file(checkpoint_path)
    if sha256 != backbone.sha256:
        raise WeightsError(
            f"{checkpoint_path} has SHA-256 {sha256}, but {backbone.repository} has {backbone.sha256}. "
            "Delete the file and download it again"
        )
    build_graph = GRAPH_BUILDERS[backbone.architecture]
    with safe_open(checkpoint_path, "numpy") as checkpoint:
        model = build_graph(checkpoint.get_tensor, backbone.frame_count, backbone.side_px)
    write_atomically(backbone.converted_path, model.SerializeToString())
