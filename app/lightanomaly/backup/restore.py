"""Restores a backup in two steps: staging, which changes nothing, and a swap while no engine runs."""

import shutil
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from lightanomaly.backup import layout, passwords
from lightanomaly.backup.archive_reader import open_backup
from lightanomaly.incidents.audit import RESTORED
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.live.instance_lock import InstanceLock
from lightanomaly.settings import paths
from lightanomaly.settings.secrets import get_secrets_path
from lightanomaly.settings.spare_copy import get_spare_path
from lightanomaly.settings.store import SettingsStore, get_settings_path
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.metadata import to_display_text


def require_empty_state() -> None:
    """Raise UserError if this machine has state that a restore would replace."""
    if next(layout.iter_state_names(), None):
        raise UserError(
            f"{paths.get_data_directory()} already holds settings or incidents. "
            "Use --replace to set them aside and restore"
        )


class StagedRestore:
    """A backup that has been verified and extracted beside the state. Deleting the object discards it."""

    def __init__(self, archive_path: Path, passphrase: str | None = None, actor: str = "") -> None:
        """Extract `archive_path`. Its secrets are restored only with `passphrase`. Raises UserError.

        `actor` is named in the audit log of the restored state.
        """
        self._actor, self._archive_name = actor, to_display_text(archive_path.name)
        with open_backup(archive_path) as reader:
            self.manifest, self._secrets = reader.manifest, None
            if passphrase is not None and self.manifest.encrypted_secrets:
                self._secrets = passwords.decrypt_secrets(
                    reader.read_metadata(layout.PASSWORDS_NAME), passphrase
                )
            paths.get_data_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            self._staging = tempfile.TemporaryDirectory(prefix=".restore-", dir=paths.get_data_directory())
            try:
                reader.extract_state(Path(self._staging.name))
            except BaseException:
                self.discard()
                raise

    def discard(self) -> None:
        """Delete the extracted files."""
        self._staging.cleanup()

    def apply(self, should_replace: bool) -> list[str]:
        """Swap the extracted files in, and return sentences on what the user must know.

        Raises:
            UserError: An engine is running, state exists without `should_replace`, or a file cannot be
                moved. The state is then unchanged.
        """
        try:
            with InstanceLock(paths.get_data_directory()).hold_briefly():
                if not should_replace:
                    require_empty_state()
                notes = self._swap_state()
                secret_list = self.manifest.omitted_secrets + self._store_secrets(notes)
                with suppress(UserError), closing(IncidentStore()) as store:
                    store.log_action(self._actor, RESTORED, self._archive_name, " ".join(notes))
        except OSError as error:
            raise UserError(f"Cannot restore into {paths.get_data_directory()}: {error}") from None
        finally:
            self.discard()
        if secret_list:
            notes.append(
                f"No password or secret address was restored for: {', '.join(secret_list)}. Enter them again."
            )
        return notes

    def _store_secrets(self, notes: list[str]) -> tuple[str, ...]:
        """Return the labels of the encrypted secrets that were not stored."""
        try:
            if self._secrets:
                passwords.store_secrets(SettingsStore().current, self._secrets)
                return ()
        except UserError as error:
            notes.append(f"{error}.")
        return self.manifest.encrypted_secrets

    def _swap_state(self) -> list[str]:
        prefix = layout.REPLACED_PREFIX + time.strftime("%Y%m%d-%H%M%S-")
        replaced_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=paths.get_data_directory()))
        moves = [(path, replaced_directory / path.name) for path in layout.list_state_entries()]
        moves += [(path, layout.get_state_path(path.name)) for path in Path(self._staging.name).iterdir()]
        completed_moves = []
        try:
            paths.get_config_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            if get_secrets_path().exists():
                shutil.copy(get_secrets_path(), replaced_directory)
            for source, target in moves:
                _move_entry(source, target)
                completed_moves.append((source, target))
        except BaseException:
            for source, target in reversed(completed_moves):
                _move_entry(target, source)
            raise
        finally:
            with suppress(OSError):
                replaced_directory.rmdir()
        get_spare_path(get_settings_path()).unlink(missing_ok=True)
        return [f"The previous state is kept in {replaced_directory}."] if replaced_directory.exists() else []


def _move_entry(source: Path, target: Path) -> None:
    """Rename `source`. Only the settings file can be on another file system, and is then copied."""
    if source.name == layout.SETTINGS_NAME:
        shutil.move(source, target)
    else:
        source.rename(target)
