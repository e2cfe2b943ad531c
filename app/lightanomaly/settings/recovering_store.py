"""The settings of a process that watches cameras, which an invalid settings file must not stop."""

import contextlib

from lightanomaly.settings import spare_copy
from lightanomaly.settings.store import SettingsError, SettingsStore, get_settings_path


class RecoveringSettingsStore(SettingsStore):
    """Uses the last valid settings while the file is invalid. The file is left for the user to correct."""

    def __init__(self) -> None:
        """Load the settings. Raises SettingsError if the file is invalid and was never seen valid."""
        path = get_settings_path()
        if spare_copy.is_silently_corrupted(path):
            with contextlib.suppress(OSError):
                spare_copy.restore_spare_copy(path)
        try:
            super().__init__(path)
        except SettingsError as error:
            if not (backup_version := spare_copy.read_spare_copy(path)):
                raise
            self._text = backup_version.content.decode("utf-8-sig")
            self.current = self._parse_text(self._text)
            self.load_error_message = f"{error}. The last valid settings are in use"
        else:
            with contextlib.suppress(SettingsError, UnicodeError):
                if backup_version := spare_copy.read_spare_copy(path):
                    self.previous_settings = self._parse_text(backup_version.content.decode("utf-8-sig"))
            self._save_spare_copy()
        self.add_subscriber(lambda _: self._save_spare_copy())

    def _save_spare_copy(self) -> None:
        self.load_error_message = ""
        with contextlib.suppress(OSError):
            if self.path.exists():
                spare_copy.save_spare_copy(self.path, spare_copy.read_file_version(self.path))
            else:
                spare_copy.get_spare_path(self.path).unlink()
