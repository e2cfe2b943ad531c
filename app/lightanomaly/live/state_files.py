"""Checks the state files for damage, and repairs them. The damaged file always goes to quarantine."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lightanomaly.incidents.integrity import get_incident_database_spec
from lightanomaly.live.baseline_store import DamagedBaselineError, get_baseline_path, load_baseline
from lightanomaly.notifications import outbox
from lightanomaly.notifications.payload import Notification
from lightanomaly.settings import paths, spare_copy
from lightanomaly.settings.quarantine import quarantine_file
from lightanomaly.settings.secrets import get_secrets_path, read_secrets_file
from lightanomaly.utils.database import StoreError, suspend_access
from lightanomaly.utils.database_check import DatabaseSpec, find_damage
from lightanomaly.utils.database_salvage import salvage_database
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.file_sharing import rename_with_retry
from lightanomaly.video.stream.certificate_pins import find_pin_damage, list_pin_paths, quarantine_damaged_pin


class StateFile(NamedTuple):
    """A file that can be checked and repaired. Both functions raise UserError or OSError."""

    path: Path
    find_damage: Callable[[], str | None]
    repair: Callable[[str], object]
    """Receives the description of the damage."""


def list_database_specs() -> list[DatabaseSpec]:
    """Return the outbox, the incident database and its fleet replicas, smallest first."""
    directory = paths.get_data_directory()
    validators = {"letters": lambda row: Notification.model_validate_json(row["notice"])}
    return [
        DatabaseSpec(directory / "outbox.sqlite3", outbox.MIGRATIONS, validators),
        *map(get_incident_database_spec, (directory, *sorted(directory.glob("fleet/*/")))),
    ]


def iter_state_files(
    other_databases: Sequence[DatabaseSpec] = (), is_cancelled: Callable[[], bool] = lambda: False
) -> Iterator[StateFile]:
    """Yield the secrets file, the databases, the motion baselines and the certificate pins."""
    yield StateFile(get_secrets_path(), _find_secrets_damage, _repair_secrets)
    for spec in (*list_database_specs(), *other_databases):
        yield StateFile(spec.path, partial(find_damage, spec, is_cancelled), partial(_repair_database, spec))
    for path in sorted(get_baseline_path("*").parent.glob("*.npz")):
        yield StateFile(path, partial(_find_baseline_damage, path), partial(_quarantine_baseline, path))
    for path in list_pin_paths():
        yield StateFile(path, partial(find_pin_damage, path), partial(_quarantine_pin, path))


def save_secrets_spare_copy() -> None:
    """Update the spare copy of a valid secrets file, so that it also keeps no deleted password."""
    path = get_secrets_path()
    try:
        version = spare_copy.read_file_version(path)
        if version != spare_copy.read_spare_copy(path) and not _find_secrets_damage():
            spare_copy.save_spare_copy(path, version)
    except FileNotFoundError:
        spare_copy.get_spare_path(path).unlink(missing_ok=True)


def _find_secrets_damage() -> str | None:
    if spare_copy.is_silently_corrupted(get_secrets_path()):
        return "it changed without being written"
    try:
        read_secrets_file()
    except UserError:
        return "it cannot be parsed, or has an unknown version"
    return None


def _repair_secrets(_: str) -> None:
    if not spare_copy.read_spare_copy(get_secrets_path()):
        read_secrets_file()  # Raises the error that says what to do.
    spare_copy.restore_spare_copy(get_secrets_path())


def _repair_database(spec: DatabaseSpec, damage: str) -> None:
    with (
        suspend_access(spec.path),
        tempfile.TemporaryDirectory(prefix=".repair-", dir=spec.path.parent) as name,
    ):
        try:
            salvage_database(spec, output_path := Path(name) / spec.path.name)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from None
        quarantine_file(spec.path, f"{spec.path} was damaged ({damage}), and was rebuilt from its valid rows")
        rename_with_retry(output_path, spec.path)


def _find_baseline_damage(path: Path) -> str | None:
    try:
        load_baseline(path.stem)
    except DamagedBaselineError:
        return "it cannot be decoded"
    return None


def _quarantine_baseline(path: Path, damage: str) -> None:
    quarantine_file(path, f"The baseline {path} was damaged ({damage}): teach its camera again")


def _quarantine_pin(path: Path, _: str) -> None:
    quarantine_damaged_pin(path)
