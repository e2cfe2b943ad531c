"""The format of a backup, and which state files belong in it."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import AwareDatetime

from lightanomaly.incidents.clip_storage import LOCATIONS_FILENAME
from lightanomaly.incidents.disk_space import RESERVE_FILENAME
from lightanomaly.incidents.integrity import get_incident_database_spec
from lightanomaly.incidents.models import FrozenModel
from lightanomaly.live.command_spool import SPOOL_DIRECTORY_NAME
from lightanomaly.live.state_files import list_database_specs
from lightanomaly.review.upkeep import get_review_database_spec
from lightanomaly.settings import paths
from lightanomaly.utils.database_check import DatabaseSpec

FORMAT_VERSION = 1
MANIFEST_NAME = "backup.json"
PASSWORDS_NAME = "passwords.bin"
STATE_PREFIX = "state/"
"""Members below it are the files of the data directory, and the settings file."""
SETTINGS_NAME = "settings.toml"
REPLACED_PREFIX = "replaced-"
"""Starts the name of a directory that holds the state from before a restore."""
_LOCAL_NAMES = ("secrets.json", "quarantine", "cache", "logs", RESERVE_FILENAME, SPOOL_DIRECTORY_NAME)
_LOCAL_SUFFIXES = (".lock", ".spare", ".zip")
_SIDE_FILE_SUFFIXES = ("-wal", "-shm", "-journal")


class BackupManifest(FrozenModel):
    """The content of `backup.json`. Field names are its keys."""

    format: Literal["lightanomaly backup"]
    version: int
    created_at: AwareDatetime
    file_count: int
    """Number of members below `STATE_PREFIX`."""
    omitted_secrets: tuple[str, ...]
    """The cameras, destinations and broker whose secret is neither in the settings nor in the backup."""
    encrypted_secrets: tuple[str, ...]
    """Those whose secret is in `passwords.bin`."""


def is_machine_local(name: str) -> bool:
    """Return whether the top-level entry `name` stays on its machine in a backup and in a restore."""
    name = name.lower()
    return name in _LOCAL_NAMES or name.endswith(_LOCAL_SUFFIXES) or name.startswith((".", REPLACED_PREFIX))


def list_state_entries() -> list[Path]:
    """Return the top-level files and directories that hold state."""
    entries = {*paths.get_data_directory().glob("*"), *paths.get_config_directory().glob(SETTINGS_NAME)}
    return sorted(path for path in entries if not is_machine_local(path.name))


def get_state_path(name: str) -> Path:
    """Return where the state file with the relative POSIX path `name` belongs on this machine."""
    return (paths.get_config_directory() if name == SETTINGS_NAME else paths.get_data_directory()) / name


def iter_state_names() -> Iterator[str]:
    """Yield the relative POSIX path of each state file. Links are followed, as to clips on another disk."""

    def raise_error(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    visited_directories = {paths.get_data_directory().resolve()}
    for entry in list_state_entries():
        # The clip locations are set aside by a restore, but not copied: two states must not share a folder.
        if (
            entry.is_file()
            and entry.name != LOCATIONS_FILENAME
            and not entry.name.endswith(_SIDE_FILE_SUFFIXES)
        ):
            yield entry.name
        for name, child_names, filenames in (
            os.walk(entry, onerror=raise_error, followlinks=True) if entry.is_dir() else ()
        ):
            if (directory := Path(name)).resolve() in visited_directories:
                child_names.clear()
                continue
            visited_directories.add(directory.resolve())
            child_names[:] = [child for child in child_names if not child.startswith(".")]
            for filename in filenames:
                is_temporary = filename.startswith(".") and filename != ".expired"
                if (directory / filename).is_file() and not (
                    is_temporary or filename.endswith(_SIDE_FILE_SUFFIXES)
                ):
                    yield (directory / filename).relative_to(entry.parent).as_posix()


def find_database_spec(name: str) -> DatabaseSpec | None:
    """Return the rules for the state file `name`, or None if it is not one of this program's databases."""
    path = get_state_path(name)
    specs = [*list_database_specs(), get_review_database_spec()] if name.endswith(".sqlite3") else []
    if PurePosixPath(name).match("fleet/*/incidents.sqlite3"):
        specs.append(get_incident_database_spec(path.parent))
    return next((spec for spec in specs if spec.path == path), None)
