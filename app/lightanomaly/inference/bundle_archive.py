"""Export and import of a model bundle as a zip archive."""

import io
import re
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np

from lightanomaly.inference import registry
from lightanomaly.inference.bundle import MANIFEST_FILE, Bundle, BundleError, read_bundle
from lightanomaly.inference.lighttrack.action_classifier import smoke_test_classifiers
from lightanomaly.inference.lighttrack.replay_file import REPLAY_FILE, read_replay
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.inference.verifier.verifier import Verifier, has_verifier
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.detections import Image

MODEL_CARD_FILE = "README.md"
"""Optional file of a bundle that is not listed in its manifest."""
MAX_BUNDLE_BYTES = 100 * 2**20
"""Limit on the total uncompressed size of a bundle's files, and separately of the arrays inside them."""
MAX_FILE_COUNT = 32
_MAX_MANIFEST_BYTES = 2**20
_BUNDLE_FILE_PATTERN = re.compile(
    rf"[\w-]+\.(tflite|npz)|{re.escape(MANIFEST_FILE)}|{re.escape(MODEL_CARD_FILE)}"
)


def export_model(bundle: Bundle, target: Path) -> None:
    """Verify the bundle's checksums and write it atomically to the zip file `target`."""
    bundle = read_bundle(bundle.directory)
    with ZipFile(stream := io.BytesIO(), "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in (
            MANIFEST_FILE,
            *bundle.manifest.files,
            *(path.name for path in bundle.directory.glob(MODEL_CARD_FILE)),
        ):
            archive.write(bundle.directory / name, name)
    try:
        write_atomically(target, stream.getvalue())
    except OSError as error:
        raise UserError(f"{target} cannot be written: {error.strerror}") from None


def import_model(source: Path) -> str:
    """Validate a bundle, add it to the registry and return its key.

    Args:
        source: A zip file, a bundle directory or a manifest file.
    """
    source = source.parent if source.name == MANIFEST_FILE else source
    staging_directory = registry.create_staging_directory()
    bundle_directory = staging_directory / "model"
    try:
        bundle_directory.mkdir()
        (_copy_bundle_files if source.is_dir() else _extract_bundle_files)(source, bundle_directory)
        _check_array_archives(source, bundle_directory)
        bundle = read_bundle(bundle_directory)
        smoke_test_bundle(bundle)
        return registry.register_model(
            bundle_directory,
            bundle.manifest.name[: registry.MAX_MODEL_NAME_LENGTH].strip() or "Imported model",
        )
    except BundleError as error:
        raise BundleError(str(error).replace(str(bundle_directory), source.name)) from None
    except (BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise BundleError(f"{source.name} is damaged, or is not a model: {error}") from None
    except OSError as error:
        raise UserError(f"{source.name} cannot be imported: {error.strerror or error}") from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@dataclass(frozen=True)
class _SmokeTestFrame:
    """Synthetic frame with a white rectangle that moves at 100 px/s."""

    time_s: float
    is_discontinuity = False
    size = 320, 240

    def to_rgb(self, max_side: int) -> Image:
        return np.dstack([self.to_gray(max_side)] * 3)

    def to_gray(self, max_side: int) -> Image:
        image = np.zeros(self.size[::-1], np.uint8)
        image[60:180, round(100 * self.time_s) :][:, :40] = 255
        return image


def smoke_test_bundle(bundle: Bundle) -> None:
    """Run the bundle on a few synthetic frames, and raise BundleError if it fails.

    Checksums prove only that the files are intact, not that the networks can be run.
    """
    try:
        pipeline = Pipeline(bundle, DetectionSettings())
        for step_index in range(8):
            pipeline.process_frame(_SmokeTestFrame(step_index * bundle.manifest.input.interval_s))
        pipeline.flush_events()
        smoke_test_classifiers(bundle)
        if has_verifier(bundle):
            Verifier(bundle)
    except (ValueError, TypeError, RuntimeError, IndexError, KeyError) as error:
        raise BundleError(f"The model in {bundle.directory} is damaged: it does not run: {error}") from None
    if REPLAY_FILE in bundle.manifest.files:
        read_replay(bundle)


def _copy_bundle_files(source: Path, bundle_directory: Path) -> None:
    if not (source / MANIFEST_FILE).is_file():
        raise BundleError(f"{source.name} is not a model: it has no {MANIFEST_FILE}")
    files = [
        path for path in source.iterdir() if _BUNDLE_FILE_PATTERN.fullmatch(path.name) and path.is_file()
    ]
    _check_sizes(source, {path.name: path.stat().st_size for path in files})
    for path in files:
        shutil.copyfile(path, bundle_directory / path.name)


def _extract_bundle_files(source: Path, bundle_directory: Path) -> None:
    """Extract the manifest's sibling files by base name, which prevents path traversal."""
    _check_sizes(source, {source.name: source.stat().st_size})
    with ZipFile(source) as archive:
        members = {PurePosixPath(m.filename.replace("\\", "/")): m for m in archive.infolist()}
        manifest_directories = [path.parent for path in members if path.name == MANIFEST_FILE]
        if len(manifest_directories) != 1:
            reason = (
                "holds several models: import one at a time"
                if manifest_directories
                else f"is not a model: it has no {MANIFEST_FILE}"
            )
            raise BundleError(f"{source.name} {reason}")
        bundle_members = {
            p.name: m
            for p, m in members.items()
            if p.parent == manifest_directories[0] and _BUNDLE_FILE_PATTERN.fullmatch(p.name)
        }
        _check_sizes(source, {name: member.file_size for name, member in bundle_members.items()})
        for name, member in bundle_members.items():
            if member.flag_bits & 1:
                raise BundleError(f"{source.name} has a password: unpack it, and import its folder")
            _check_compression_method(member.compress_type)
            with archive.open(member) as stream, (bundle_directory / name).open("wb") as file:
                shutil.copyfileobj(stream, file)


def _check_compression_method(method: int) -> None:
    """Reject methods other than stored and deflate: `zipfile` decompresses them with unbounded memory."""
    if method not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError("it is compressed by a method other than deflate")


def _check_sizes(source: Path, sizes: dict[str, int]) -> None:
    if (
        len(sizes) > MAX_FILE_COUNT
        or sum(sizes.values()) > MAX_BUNDLE_BYTES
        or sizes.get(MANIFEST_FILE, 0) > _MAX_MANIFEST_BYTES
    ):
        raise BundleError(
            f"{source.name} is too large for a model: at most {MAX_BUNDLE_BYTES >> 20} MB,"
            f" {MAX_FILE_COUNT} files and a manifest of 1 MB"
        )


def _check_array_archives(source: Path, bundle_directory: Path) -> None:
    """Apply the compression and size limits to the `.npz` files, which are zip archives themselves."""
    total_bytes = 0
    for path in bundle_directory.glob("*.npz"):
        try:
            with ZipFile(path) as archive:
                for member in archive.infolist():
                    _check_compression_method(member.compress_type)
                    total_bytes += member.file_size
        except BadZipFile:
            raise ValueError(f"{path.name} cannot be unpacked") from None
    _check_sizes(source, {"arrays": total_bytes})
