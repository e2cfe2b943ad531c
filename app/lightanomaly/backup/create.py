"""Writes a backup. It only reads the state, so cameras can keep running."""

import sqlite3
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from lightanomaly.backup import layout, passwords
from lightanomaly.incidents.clip_storage import CLIP_DIRECTORY_NAME, ClipStorage
from lightanomaly.incidents.models import get_utc_now
from lightanomaly.inference.registry import get_model_key
from lightanomaly.settings import paths
from lightanomaly.settings.schema import Settings
from lightanomaly.settings.store import SettingsStore, get_settings_path
from lightanomaly.utils.atomic_write import open_atomically
from lightanomaly.utils.database_check import DatabaseSpec, connect_tolerantly, find_damage
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import redact_text


def create_backup(
    output_path: Path, passphrase: str | None = None, is_cancelled: Callable[[], bool] = lambda: False
) -> list[str]:
    """Write all state to `output_path`, and return sentences on what the backup lacks.

    Args:
        output_path: Replaced only if it is an earlier backup, and only once the new one is complete.
        passphrase: Encrypts the secrets. With None, the backup has no secret.
        is_cancelled: Polled before each file.
    """
    try:
        _validate_output_path(output_path)
        settings, clip_storage = SettingsStore().current, ClipStorage(paths.get_data_directory())
        if error_message := clip_storage.describe_missing_disk():
            raise UserError(
                f"{error_message}, then back up. If that disk is lost, choose another clip folder"
            )
        secrets = None if passphrase is None else passwords.collect_secrets(settings)
        encrypted_secrets = secrets and passwords.encrypt_secrets(secrets, passphrase or "")
        labels = passwords.classify_secrets(settings, secrets)
        with (
            open_atomically(output_path) as file,
            tempfile.TemporaryDirectory(prefix=".backup-", dir=output_path.parent) as work_directory,
            zipfile.ZipFile(file, "w", strict_timestamps=False) as archive,
        ):
            # Databases come first and the files are listed again, so each clip of a stored row is found.
            names = [name for name in layout.iter_state_names() if name.endswith(".sqlite3")]
            for name in names:
                _add_file(archive, name, Path(work_directory))
            # Clips are listed before and after the other files, so one that is being moved is not missed.
            remaining_names = _list_clip_names(clip_storage).union(layout.iter_state_names())
            for name in sorted((remaining_names | _list_clip_names(clip_storage)).difference(names)):
                if is_cancelled():
                    raise UserError("The backup was cancelled")
                _add_file(archive, name, Path(work_directory))
            manifest = layout.BackupManifest(
                format="lightanomaly backup",
                version=layout.FORMAT_VERSION,
                created_at=get_utc_now(),
                file_count=len(archive.infolist()),
                omitted_secrets=tuple(label for label, is_included in labels.items() if not is_included),
                encrypted_secrets=tuple(label for label, is_included in labels.items() if is_included),
            )
            if not manifest.file_count:
                raise UserError(f"There is no state to back up in {layout.get_state_path('')}")
            if encrypted_secrets:
                archive.writestr(layout.PASSWORDS_NAME, encrypted_secrets)
            archive.writestr(layout.MANIFEST_NAME, manifest.model_dump_json(indent=1))
    except (OSError, sqlite3.Error, UnicodeError) as error:
        raise UserError(f"Cannot write the backup {output_path}: {error}") from None
    notes = []
    if manifest.omitted_secrets:
        notes.append(f"It has no password or secret address for: {', '.join(manifest.omitted_secrets)}.")
    if external_paths := _list_external_paths(settings):
        notes.append(f"Copy these yourself, as they are outside the state: {', '.join(external_paths)}.")
    return notes


def _validate_output_path(path: Path) -> None:
    if any(path.resolve().is_relative_to(entry.resolve()) for entry in layout.list_state_entries()):
        raise UserError(f"{path} is part of the state: write the backup elsewhere")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if layout.MANIFEST_NAME in archive.namelist():
            return
    raise UserError(f"{path} exists and is not a backup: choose another name")


def _list_clip_names(clip_storage: ClipStorage) -> set[str]:
    """Return the member name of each clip. Those on another disk are stored like local ones."""
    return {f"{CLIP_DIRECTORY_NAME}/{path.name}" for path, _ in clip_storage.iter_files()}


def _add_file(archive: zipfile.ZipFile, name: str, work_directory: Path) -> None:
    path, copy_path = layout.get_state_path(name), work_directory / "copy"
    if name == layout.SETTINGS_NAME:
        _write_portable_settings(path := copy_path)
    elif spec := layout.find_database_spec(name):
        _write_database_snapshot(spec, path := copy_path)
    elif name == f"{CLIP_DIRECTORY_NAME}/{path.stem}.mp4":
        path = next(iter(ClipStorage(paths.get_data_directory()).list_copies(path.stem)), path)
    with suppress(FileNotFoundError):  # Retention has deleted it since the listing.
        archive.write(path, layout.STATE_PREFIX + name)
    copy_path.unlink(missing_ok=True)


def _write_database_snapshot(spec: DatabaseSpec, output_path: Path) -> None:
    """Copy the database in one read transaction, which does not block the engine's writes."""
    with closing(connect_tolerantly(spec.path)) as source, closing(sqlite3.connect(output_path)) as output:
        source.backup(output)
    if damage := find_damage(replace(spec, path=output_path)):
        raise UserError(f"{spec.path} is damaged ({damage}): restart LightAnomaly to repair it, then back up")


def _write_portable_settings(output_path: Path) -> None:
    """Copy the settings without secrets, also in comments, and with stored models named by their key."""
    output_path.write_bytes(get_settings_path().read_bytes())
    store = SettingsStore(output_path)
    store.apply_change(passwords.remove_secrets)
    store.apply_change(
        lambda settings: {
            "model": settings.model and get_model_key(settings.model),
            "cameras": tuple(
                camera.model_copy(update={"model": camera.model and get_model_key(camera.model)})
                for camera in settings.cameras
            ),
        }
    )
    lines = output_path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    output_path.write_text(
        "".join(redact_text(line) if line.lstrip().startswith("#") else line for line in lines),
        encoding="utf-8",
    )


def _list_external_paths(settings: Settings) -> list[str]:
    models = {
        get_model_key(model) for model in (settings.model, *(camera.model for camera in settings.cameras))
    }
    files = {settings.fleet.ca_file, settings.fleet.password_file}
    files |= {destination.ca_file for destination in settings.notifications.destinations}
    return sorted({model for model in models if Path(model).name != model} | files - {""})
