"""Model bundles: directories of `.tflite` and `.npz` files with a JSON manifest, and no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from lightanomaly.settings import paths
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.utils.hashing import hash_bytes, hash_file
from lightanomaly.vision.kinds import SENSITIVITIES, Sensitivity

BUNDLE_FORMAT = 3
MANIFEST_FILE = "manifest.json"
DEFAULT_MODEL = "lighttrack"
MAX_FILE_BYTES = 200 * 2**20

Architecture = Literal["lightanomalynet", "lighttrack"]
FileName = Annotated[str, Field(pattern=r"^[\w-]+\.(tflite|npz)$")]


class BundleError(UserError):
    """A bundle is damaged, unreadable or of an unsupported format."""


class InputParameters(BaseModel):
    """How frames are sampled and resized for a model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    interval_s: float = Field(ge=0.02, le=1)
    """Time between sampled frames."""
    frame_side: int = Field(ge=64, le=2048)
    """Frames are first downscaled so that their longer side is at most this many pixels."""
    patch_side: int = Field(ge=16, le=1024)
    """Side of the network's square input, in pixels."""
    window_s: float = Field(gt=0, le=10)
    """The duration of video that one score covers."""


class Manifest(BaseModel):
    """The contents of `manifest.json`. The field names are the stored keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = BUNDLE_FORMAT
    name: str
    architecture: Architecture
    kinds: tuple[str, ...] = Field(min_length=1)
    input: InputParameters
    thresholds: dict[Sensitivity, dict[str, Annotated[float, Field(gt=0, le=1)]]]
    files: dict[FileName, str] = {}
    """SHA-256 by file name."""
    training: dict[str, Any] = {}
    held_out: dict[str, Any] = {}

    @model_validator(mode="after")
    def _validate_thresholds(self) -> Self:
        if any(set(self.thresholds.get(level, ())) != set(self.kinds) for level in SENSITIVITIES):
            raise ValueError("each sensitivity needs a threshold for each kind")
        return self


@dataclass(frozen=True)
class Bundle:
    """A model bundle whose manifest and checksums have been verified."""

    directory: Path
    manifest: Manifest
    digest: str
    """A hash of everything that affects scores, for use in cache keys."""

    def get_file_path(self, name: str) -> Path:
        """Return the path of a file that the manifest lists, or raise `BundleError`."""
        if name not in self.manifest.files:
            raise BundleError(f"The model in {self.directory} is damaged: it has no {name}")
        return self.directory / name


def seal_bundle(directory: Path, manifest: Manifest) -> Bundle:
    """Write `manifest` to `directory`, with the checksums of the model files there."""
    files = {p.name: hash_file(p) for p in sorted(directory.iterdir()) if p.suffix in (".tflite", ".npz")}
    text = manifest.model_copy(update={"files": files}).model_dump_json(indent=1)
    (directory / MANIFEST_FILE).write_text(text + "\n", encoding="utf-8")
    return read_bundle(directory)


def read_bundle(directory: Path) -> Bundle:
    """Read and verify the bundle in `directory`, or raise `BundleError`."""
    try:
        fields = json.loads((directory / MANIFEST_FILE).read_bytes())
        if (
            isinstance(fields, dict)
            and isinstance(format_version := fields.get("format"), int)
            and format_version > BUNDLE_FORMAT
        ):
            raise BundleError(
                f"The model in {directory} has format {format_version}: it needs a newer LightAnomaly"
            )
        manifest = Manifest.model_validate(fields)
        for name, expected in manifest.files.items():
            if (directory / name).stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"{name} is over {MAX_FILE_BYTES >> 20} MB")
            if hash_file(directory / name) != expected:
                raise ValueError(f"{name} does not match its checksum")
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"])) or MANIFEST_FILE
        raise BundleError(f"The model in {directory} is damaged: {key}: {first_error['msg']}") from None
    except OSError as error:
        name = Path(error.filename or MANIFEST_FILE).name
        raise BundleError(f"The model in {directory} cannot be read: {name}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BundleError(f"The model in {directory} is damaged: {error}") from None
    identity = manifest.model_dump_json(include={"architecture", "kinds", "input", "files"})
    return Bundle(directory, manifest, hash_bytes(identity.encode()))


def load_bundle(model: str | Path | None = None) -> Bundle:
    """Load a shipped or trained model by name, a bundle by directory, or the default model for None."""
    model = model or DEFAULT_MODEL
    named_directories = [
        paths.get_shipped_models_directory() / model,
        paths.get_user_models_directory() / model,
    ]
    for directory in [*named_directories, Path(model)] if isinstance(model, str) else [model]:
        if directory.is_dir():
            return read_bundle(directory)
    shipped_names = ", ".join(
        sorted(p.parent.name for p in paths.get_shipped_models_directory().glob(f"*/{MANIFEST_FILE}"))
    )
    raise UsageError(f"No model named {model}: give a bundle's folder, or one of {shipped_names}")
