"""The pretrained backbones: their pinned checkpoints, and the encoder that runs a converted one."""

import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lightanomaly.settings import paths
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.detections import Image

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Embedding = NDArray[np.float32]
_GRAPH_VERSION = 1
"""Part of a converted file's name: increment it when a conversion would give other embeddings."""


class WeightsError(UserError):
    """The pretrained weights cannot be installed or loaded."""


@dataclass(frozen=True, slots=True)
class Backbone:
    """A checkpoint on huggingface.co, and the input shape that it is converted for."""

    architecture: str
    repository: str
    revision: str
    sha256: str
    """Of the repository's `model.safetensors`."""
    size_bytes: int
    frame_count: int
    side_px: int
    embedding_size: int

    @property
    def converted_path(self) -> Path:
        shape = f"{self.frame_count}x{self.side_px}"
        return get_cache_directory() / f"{self.architecture}-{self.sha256[:8]}-{shape}-v{_GRAPH_VERSION}.onnx"


XCLIP = Backbone(
    architecture="xclip",
    repository="microsoft/xclip-base-patch32",
    revision="a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    sha256="abf286e8cdd0612761c3e42d3a55eca998382dfa67a04a0f3fdcdfa4f150cdbb",
    size_bytes=786_414_772,
    frame_count=8,
    side_px=224,
    embedding_size=1280,
)
SIGLIP = Backbone(
    architecture="siglip",
    repository="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    sha256="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    size_bytes=1_500_800_904,
    frame_count=1,
    side_px=224,
    embedding_size=768,
)
BACKBONES = (XCLIP, SIGLIP)


def get_cache_directory() -> Path:
    """Return the directory of the converted backbones."""
    override = os.environ.get("LIGHTANOMALY_MODEL_CACHE")
    return Path(override).expanduser() if override else paths.get_cache_directory() / "backbones"


_sessions: dict[Path, "InferenceSession"] = {}
_sessions_lock = threading.Lock()


class Encoder:
    """Runs a backbone on the calling thread, without the GIL. Any thread may call it.

    The encoders of one process share one session per backbone, which loads on first use.
    """

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    def embed_crops(self, crops: Image) -> Embedding:
        """Return the unit-length embedding of RGB crops of shape (frame_count, side_px, side_px, 3).

        Raises:
            WeightsError: The converted backbone is missing or corrupt.
        """
        path = self.backbone.converted_path
        with _sessions_lock:
            if path not in _sessions:
                _sessions[path] = _load_session(path)
        session = _sessions[path]
        (output,) = session.run(None, {session.get_inputs()[0].name: crops})
        embedding: Embedding = output / np.linalg.norm(output)
        return embedding


def _load_session(path: Path) -> "InferenceSession":
    # ONNX Runtime uploads usage events to its vendor unless this is set before it initializes.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no narrower common base class.
        raise WeightsError(
            f"The backbone {path} cannot be loaded. Delete it and run `lightanomaly setup`: {error}"
        ) from None
