"""Loads and validates `settings.toml`, and edits it in place so that the user's comments are preserved."""

import contextlib
import difflib
import threading
import tomllib
import unicodedata
from collections.abc import Callable, MutableMapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from lightanomaly.settings import paths
from lightanomaly.settings.schema import SETTINGS_VERSION, Settings
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.hashing import hash_bytes

MAX_FILE_BYTES = 2 * 2**20
KeyPath = Sequence[str | int]


class SettingsError(UserError):
    """The settings are invalid or cannot be read or saved. Validation errors name the key and line."""


class SettingsChangeHook(Protocol):
    """Observes, and may reject, the changes of a `SettingsStore`."""

    def wrap_change(self, before: Settings, after: Settings) -> contextlib.AbstractContextManager[None]:
        """Return a context that encloses the write. An error on entering it rejects the change."""

    def on_file_edited(self, before: Settings, after: Settings) -> None:
        """Handle an edit that another program made to the file."""


def get_settings_path() -> Path:
    """Return the path of the settings file."""
    return paths.get_config_directory() / "settings.toml"


class SettingsStore:
    """Thread-safe access to the settings file. The constructor raises SettingsError if it is invalid."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or get_settings_path()
        self.load_error_message = ""
        """Why `current` is not the file's content. Only `RecoveringSettingsStore` sets it."""
        self.previous_settings: Settings | None = None
        """The settings that the previous run last used. Only `RecoveringSettingsStore` sets it."""
        self.change_hook: SettingsChangeHook | None = None
        self._lock = threading.RLock()
        self._subscribers: list[Callable[[Settings], None]] = []
        self._text = self._read_text()
        self.current = self._parse_text(self._text)

    def add_subscriber(self, on_changed: Callable[[Settings], None]) -> None:
        """Call `on_changed` after each change, on the thread that made the change."""
        self._subscribers.append(on_changed)

    def update_values(self, **values: object) -> Settings:
        """Save new values for top-level keys, such as `window=` or `retention=`, and return the settings."""
        return self.apply_change(lambda _: values)

    def apply_change(self, compute_values: Callable[[Settings], dict[str, Any]]) -> Settings:
        """Save the top-level values that `compute_values` derives from the file's current content."""
        with self._lock:
            # If the file was deleted, or truncated by an editor, keep the last known content.
            text = self._read_text() or self._text
            old_settings = self.current if text == self._text else self._parse_text(text)
            try:
                new_settings = Settings.model_validate(dict(old_settings) | compute_values(old_settings))
            except ValidationError as error:
                raise SettingsError(": ".join(_describe_first_error(error)[1:])) from None
            hook = self.change_hook
            if new_settings != old_settings:
                text = self._rewrite_text(text, old_settings, new_settings)
                with hook.wrap_change(old_settings, new_settings) if hook else contextlib.nullcontext():
                    self._write_text(text)
            if hook and old_settings != self.current:
                hook.on_file_edited(self.current, old_settings)
            has_changed = new_settings != self.current
            self._text, self.current = text, new_settings
        for subscriber in self._subscribers if has_changed else ():
            subscriber(new_settings)
        return new_settings

    def _rewrite_text(self, text: str, before: Settings, after: Settings) -> str:
        """Edit `text` key by key. If its layout prevents that, recreate the tables that changed."""
        import tomlkit

        old, new = _dump_non_defaults(before), _dump_non_defaults(after)
        for should_recreate in (False, True):
            document = tomlkit.parse(text or f"version = {SETTINGS_VERSION}\n")
            for key in [key for key in document if should_recreate and old.get(key) != new.get(key)]:
                del document[key]
                old.pop(key, None)
            with contextlib.suppress(ValueError, SettingsError, tomlkit.exceptions.TOMLKitError):
                _merge_table(document, old, new)
                if self._parse_text(edited_text := tomlkit.dumps(document)) == after:
                    return edited_text
        raise SettingsError(f"Cannot save {self.path}: a value contains a character that TOML cannot store")

    def _write_text(self, text: str) -> None:
        try:
            write_atomically(self.path, text.encode())
        except OSError as error:
            raise SettingsError(f"Cannot save {self.path}: {error.strerror}") from None

    def _read_text(self) -> str:
        try:
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise SettingsError(f"{self.path} is over {MAX_FILE_BYTES >> 20} MB")
            return self.path.read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError:
            raise SettingsError(f"{self.path} is not UTF-8 text: save it as UTF-8") from None
        except OSError as error:
            raise SettingsError(f"Cannot read {self.path}: {error.strerror}") from None

    def _parse_text(self, text: str) -> Settings:
        try:
            fields = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SettingsError(f"{self.path}: {error}") from None
        if isinstance(version := fields.get("version"), int) and version > SETTINGS_VERSION:
            raise SettingsError(f"{self.path} has version {version}: it needs a newer LightAnomaly")
        for camera in cameras if isinstance(cameras := fields.get("cameras"), list) else ():
            if isinstance(camera, dict):
                # A manually added camera has no ID: derive one that is the same at every start.
                name = unicodedata.normalize("NFC", str(camera.get("name")))
                camera.setdefault("id", hash_bytes(name.encode(), 12))
        try:
            return Settings.model_validate(fields)
        except ValidationError as error:
            key, name, message = _describe_first_error(error)
            raise SettingsError(
                f"{self.path}, line {_find_line_number(text, key)}: {name}: {message}"
            ) from None


def _dump_non_defaults(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude_defaults=True, exclude_none=True)


def _merge_table(table: MutableMapping[str, Any], before: dict[str, Any], after: dict[str, Any]) -> None:
    """Apply the differences between `before` and `after` to `table`, leaving other keys untouched."""
    for key in [*after, *(before.keys() - after.keys())]:
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        if isinstance(table.get(key), dict) and isinstance(new or old, dict):
            _merge_table(table[key], old or {}, new or {})
        elif key == "cameras" and old and new:
            _merge_cameras(table[key], old, new)
        elif new is None:
            table.pop(key, None)
        else:
            table[key] = new


def _merge_cameras(tables: list[Any], before: list[dict[str, Any]], after: list[dict[str, Any]]) -> None:
    """Apply camera changes to the TOML array `tables`, matching cameras by ID."""
    cameras_by_id = {camera["id"]: camera for camera in after}
    for index, old in reversed(list(enumerate(before))):
        if (new := cameras_by_id.pop(old["id"], None)) is None:
            del tables[index]
        elif new != old:
            _merge_table(tables[index], old | {"id": tables[index].get("id")}, new)
    for camera in cameras_by_id.values():
        tables.append(camera)


def _describe_first_error(error: ValidationError) -> tuple[KeyPath, str, str]:
    """Return the key path, dotted key name and message of the error to report.

    An unknown key takes precedence, because a misspelling also causes a missing-key error.
    """
    first_error = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    key = first_error["loc"]
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
    if first_error["type"] != "extra_forbidden":
        return (
            key,
            name,
            first_error["msg"].removeprefix("Value error, ").replace("Field required", "is missing"),
        )
    schema = Settings.model_json_schema()
    known_keys = {
        field for part in (schema, *schema["$defs"].values()) for field in part.get("properties", ())
    }
    close_matches = difflib.get_close_matches(str(key[-1]).lower(), known_keys, n=1)
    if close_matches == [key[-1]]:
        return key, name, "this key belongs under another heading"
    return key, name, "unknown key" + (f"; did you mean {close_matches[0]}?" if close_matches else "")


def _count_resolved_keys(fields: Any, key: KeyPath) -> int:
    """Return how many leading elements of `key` exist in the parsed document `fields`."""
    for depth, part in enumerate(key):
        try:
            fields = fields[part]
        except (LookupError, TypeError):
            return depth
    return len(key)


def _parse_prefix(lines: list[str]) -> dict[str, Any] | None:
    """Parse the first lines of a document, closing open arrays. None if they end in a multi-line string."""
    for bracket_count in range(3):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return tomllib.loads("\n".join([*lines, "]" * bracket_count]))
    return None


def _find_line_number(text: str, key: KeyPath) -> int:
    """Bisect for the shortest prefix of `text` that contains `key`: TOML parsers keep no positions."""
    lines = text.split("\n")
    expected_depth = _count_resolved_keys(tomllib.loads(text), key)
    low, high = 0, len(lines)
    while high - low > 1:
        middle_index = (low + high) // 2
        prefixes = (
            _parse_prefix(lines[:end]) for end in range(middle_index, min(middle_index + 100, len(lines) + 1))
        )
        prefix = next((fields for fields in prefixes if fields is not None), None)
        has_key = prefix is None or _count_resolved_keys(prefix, key) == expected_depth
        low, high = (low, middle_index) if has_key else (middle_index, high)
    return high
