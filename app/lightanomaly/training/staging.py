"""Atomic replacement of a training run's output directory."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lightanomaly.inference.bundle import MANIFEST_FILE, Manifest
from lightanomaly.inference.bundle_archive import MODEL_CARD_FILE
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.utils.file_sharing import rename_with_retry


def check_output_directory(output_directory: Path) -> None:
    """Raise UsageError unless the directory is absent, is empty, or contains only a bundle's files."""
    if not output_directory.exists():
        return
    if not output_directory.is_dir():
        raise UsageError(f"{output_directory} is a file: give a new folder for the model")
    existing_files = {path.name for path in output_directory.iterdir()}
    if not existing_files:
        return
    try:
        bundle_files = {
            MANIFEST_FILE,
            MODEL_CARD_FILE,
            *Manifest.model_validate(json.loads((output_directory / MANIFEST_FILE).read_bytes())).files,
        }
    except (OSError, ValueError):
        raise UsageError(f"{output_directory} is not empty and is not a model: give a new folder") from None
    if foreign_files := sorted(existing_files - bundle_files):
        raise UsageError(
            f"{output_directory} holds {foreign_files[0]}, which is not part of its model:"
            " move it, or give a new folder"
        )


@contextmanager
def stage_output_directory(output_directory: Path) -> Iterator[Path]:
    """Yield an empty directory, which replaces `output_directory` only if the block succeeds."""
    try:
        output_directory = output_directory.resolve()
        check_output_directory(output_directory)
        output_directory.parent.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(
            tempfile.mkdtemp(
                prefix=f".{output_directory.name}.", suffix=".unfinished", dir=output_directory.parent
            )
        )
        new_directory, backup_directory = staging_directory / "new", staging_directory / "old"
        try:
            new_directory.mkdir()
            yield new_directory
            check_output_directory(output_directory)
            if output_directory.exists():
                rename_with_retry(output_directory, backup_directory)
            rename_with_retry(new_directory, output_directory)
        finally:
            if backup_directory.exists() and not output_directory.exists():
                rename_with_retry(backup_directory, output_directory)
            shutil.rmtree(staging_directory, ignore_errors=True)
    except OSError as error:
        raise UserError(f"The model cannot be written to {output_directory}: {error.strerror}") from None
