"""Registry of the models on this machine: shipped, trained and imported."""

import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from lightanomaly.inference.bundle import DEFAULT_MODEL, MANIFEST_FILE, Bundle, load_bundle, read_bundle
from lightanomaly.settings import paths
from lightanomaly.settings.schema import Settings
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.file_sharing import rename_with_retry

MAX_MODEL_NAME_LENGTH = 80
_STAGING_MAX_AGE_S = 7 * 86_400
"""A staging directory that is older than this is left over from a crash, and is deleted."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A registered model, which may be unloadable."""

    key: str
    """The directory name, by which settings and `--model` refer to it. Renaming does not change it."""
    is_shipped: bool
    added_at: datetime
    bundle: Bundle | None
    error_message: str = ""
    """The load error, if `bundle` is None."""

    @property
    def name(self) -> str:
        """The display name."""
        return self.bundle.manifest.name if self.bundle else self.key

    @property
    def directory(self) -> Path:
        """The bundle directory."""
        return (
            paths.get_shipped_models_directory() if self.is_shipped else paths.get_user_models_directory()
        ) / self.key


def list_models() -> list[ModelInfo]:
    """Return all models: the default first, then newest first. Slow, because it verifies every checksum."""
    models = []
    for is_shipped, root in (
        (True, paths.get_shipped_models_directory()),
        (False, paths.get_user_models_directory()),
    ):
        for directory in root.glob("[!.]*/"):
            added_at = datetime.fromtimestamp(
                min(p.stat().st_mtime for p in (directory, *directory.glob("*.npz")))
            )
            try:
                models.append(ModelInfo(directory.name, is_shipped, added_at, read_bundle(directory)))
            except UserError as error:
                models.append(ModelInfo(directory.name, is_shipped, added_at, None, str(error)))
    return sorted(models, key=lambda e: (e.key != DEFAULT_MODEL, e.is_shipped, -e.added_at.timestamp()))


def get_model_key(model: str) -> str:
    """Convert a `model` setting (empty, a key or a path) to a key. External paths are returned unchanged."""
    is_registered = Path(model).parent in (
        paths.get_user_models_directory(),
        paths.get_shipped_models_directory(),
    )
    return Path(model).name if is_registered else model or DEFAULT_MODEL


def list_model_users(key: str, settings: Settings) -> list[str]:
    """Return the display names of the cameras that are configured to use the model."""
    camera_names = [
        camera.name for camera in settings.cameras if camera.model and get_model_key(camera.model) == key
    ]
    shared_label = (
        "Other cameras"
        if any(c.model and get_model_key(c.model) != key for c in settings.cameras)
        else "All cameras"
    )
    return [shared_label] * (get_model_key(settings.model) == key) + camera_names


def create_staging_directory() -> Path:
    """Create a hidden directory in the registry for a bundle in progress. The caller must remove it."""
    with _translate_write_errors():
        paths.get_user_models_directory().mkdir(parents=True, exist_ok=True)
        for directory in paths.get_user_models_directory().glob(".work-*"):
            with suppress(OSError):
                if time.time() - directory.stat().st_mtime > _STAGING_MAX_AGE_S:
                    shutil.rmtree(directory)
        return Path(tempfile.mkdtemp(prefix=".work-", dir=paths.get_user_models_directory()))


def register_model(directory: Path, name: str) -> str:
    """Move a staged bundle into the registry and return its key. A duplicate name gets a numeric suffix."""
    existing_names = {model_info.name.casefold() for model_info in list_models()}
    name = _normalize_name(name)
    names = (
        name,
        *(f"{name[: MAX_MODEL_NAME_LENGTH - 8]} ({number})" for number in range(2, len(existing_names) + 3)),
    )
    _write_name(
        read_bundle(directory),
        next(candidate for candidate in names if candidate.casefold() not in existing_names),
    )
    # Keys are unique, so a stale reference to a deleted model cannot resolve to another model.
    key = "-".join([*re.findall(r"[a-z0-9]+", name.lower()[:40]), uuid.uuid4().hex[:6]])
    with _translate_write_errors():
        rename_with_retry(directory, paths.get_user_models_directory() / key)
    return key


def rename_model(model_info: ModelInfo, name: str) -> None:
    """Change a user model's display name, which must be unique regardless of case."""
    name = _normalize_name(name)
    if model_info.is_shipped:
        raise UserError("A shipped model cannot be renamed")
    if any(
        other.key != model_info.key and other.name.casefold() == name.casefold() for other in list_models()
    ):
        raise UserError(f"Another model is named {name}")
    _write_name(load_bundle(model_info.directory), name)


def delete_model(model_info: ModelInfo, settings: Settings) -> None:
    """Delete a user model. Raises UserError if it is shipped or in use."""
    if model_info.is_shipped:
        raise UserError("A shipped model cannot be deleted")
    if users := list_model_users(model_info.key, settings):
        raise UserError(format_in_use_message(model_info, users))
    with _translate_write_errors():
        removed_path = rename_with_retry(
            model_info.directory, model_info.directory.with_name(f".work-{uuid.uuid4().hex}")
        )
        removed_path.unlink() if removed_path.is_symlink() else shutil.rmtree(removed_path)


def format_in_use_message(model_info: ModelInfo, users: list[str]) -> str:
    """Return the error message for an attempt to delete a model that is in use."""
    return f"{model_info.name} is in use ({', '.join(users)}): switch to another model first"


def _normalize_name(name: str) -> str:
    name = " ".join("".join(character if character.isprintable() else " " for character in name).split())
    if not 0 < len(name) <= MAX_MODEL_NAME_LENGTH:
        raise UserError(f"A model's name must have from 1 to {MAX_MODEL_NAME_LENGTH} characters")
    return name


def _write_name(bundle: Bundle, name: str) -> None:
    text = bundle.manifest.model_copy(update={"name": name}).model_dump_json(indent=1)
    with _translate_write_errors():
        write_atomically(bundle.directory / MANIFEST_FILE, f"{text}\n".encode())


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"The models in {paths.get_user_models_directory()} cannot be changed: {error.strerror}"
        ) from None
