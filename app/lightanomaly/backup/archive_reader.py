"""Validates a backup and extracts it. Its content is treated as untrusted input."""

import os
import re
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lightanomaly.backup import layout
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.database_check import find_damage
from lightanomaly.utils.errors import UserError

MAX_FILE_COUNT = 1_000_000
MAX_EXPANSION = 20
"""Largest ratio of the extracted size to the archive's, beyond `_MARGIN_BYTES`. Backups are uncompressed."""
_MARGIN_BYTES = 64 * 2**20
_MAX_METADATA_BYTES = 4 * 2**20
_MAX_DEPTH = 32
_WINDOWS_INVALID_NAME = re.compile(r'[<>:"|?*]|[ .]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


class BackupReader:
    """An open backup. Create it with `open_backup`."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        if layout.MANIFEST_NAME not in archive.namelist():
            raise ValueError(f"it has no {layout.MANIFEST_NAME}")
        self.manifest = layout.BackupManifest.model_validate_json(self.read_metadata(layout.MANIFEST_NAME))
        if self.manifest.version > layout.FORMAT_VERSION:
            raise UserError(f"{path} has version {self.manifest.version}: it needs a newer LightAnomaly")
        self._members = [
            member
            for member in archive.infolist()
            if member.filename not in (layout.MANIFEST_NAME, layout.PASSWORDS_NAME) and not member.is_dir()
        ]
        for member in self._members:
            _validate_member(member)
        self._size_bytes = sum(member.file_size for member in self._members)
        if len(self._members) > MAX_FILE_COUNT:
            raise ValueError(f"it has over {MAX_FILE_COUNT:,} files")
        if self._size_bytes > MAX_EXPANSION * path.stat().st_size + _MARGIN_BYTES:
            raise ValueError(
                f"it expands to {self._size_bytes / 1e9:.2f} GB, over {MAX_EXPANSION} times its size"
            )
        if len({member.filename for member in self._members}) != self.manifest.file_count:
            raise ValueError(f"it has {len(self._members)} files instead of {self.manifest.file_count}")

    def read_metadata(self, name: str) -> bytes:
        """Return the content of the small top-level member `name`."""
        with self._archive.open(name) as member:
            if len(content := member.read(_MAX_METADATA_BYTES + 1)) > _MAX_METADATA_BYTES:
                raise ValueError(f"{name} is over {_MAX_METADATA_BYTES >> 20} MB")
        return content

    def extract_state(self, directory: Path) -> None:
        """Extract the state into the empty `directory`, and check the settings and databases."""
        if (free_bytes := shutil.disk_usage(directory).free) < self._size_bytes + _MARGIN_BYTES:
            raise UserError(
                f"The backup needs {self._size_bytes / 1e9:.2f} GB, and {directory.parent} has "
                f"{free_bytes / 1e9:.2f} GB free"
            )
        for member in self._members:
            name = member.filename.removeprefix(layout.STATE_PREFIX)
            (path := directory / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600, exist_ok=False)
            with self._archive.open(member) as source, path.open("wb") as output:
                shutil.copyfileobj(source, output)
                output.flush()
                os.fsync(output.fileno())
            os.utime(path, (time.mktime((*member.date_time, 0, 0, -1)),) * 2)
            if name == layout.SETTINGS_NAME:
                SettingsStore(path)
            elif (spec := layout.find_database_spec(name)) and (
                damage := find_damage(replace(spec, path=path))
            ):
                raise ValueError(f"{name}: {damage}")


@contextmanager
def open_backup(path: Path) -> Iterator[BackupReader]:
    """Yield a reader. Any defect of the archive, also within the block, raises UserError with its cause."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield BackupReader(path, archive)
    except OSError as error:
        raise UserError(f"Cannot restore {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, EOFError, RuntimeError) as error:
        cause = ascii(str(error).partition("\n")[0])[1:-1]
        raise UserError(f"{path} is damaged, or is not a LightAnomaly backup: {cause}") from None


def _validate_member(member: zipfile.ZipInfo) -> None:
    prefix, *parts = member.filename.split("/")
    if (
        f"{prefix}/" != layout.STATE_PREFIX
        or not 0 < len(parts) <= _MAX_DEPTH
        or layout.is_machine_local(parts[0])
        or any(part in ("", ".", "..") or "\\" in part for part in parts)
        or (os.name == "nt" and any(map(_WINDOWS_INVALID_NAME.search, parts)))
    ):
        raise ValueError(f"the name {member.filename[:200]} is not allowed")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise ValueError(f"{member.filename[:200]} is a symbolic link")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename[:200]} has the unsupported compression {member.compress_type}")
