"""Checks and logs the settings changes that a client saves directly, instead of through a command."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from lightanomaly.access.control import AccessControl
from lightanomaly.access.permissions import Permission
from lightanomaly.incidents.audit import SYSTEM_ACTOR
from lightanomaly.settings.changes import describe_changes
from lightanomaly.settings.schema import Settings

_PROTECTED_WINDOW_KEYS = ("come_forward", "desktop_notifications")
"""The other keys of the `window` table are view state, which every user may change."""
_is_suspended = ContextVar("is_suspended", default=False)


@contextlib.contextmanager
def suspend_settings_guard() -> Iterator[None]:
    """Exempt this thread's changes, for a command that is already authorized and writes its own log entry."""
    token = _is_suspended.set(True)
    try:
        yield
    finally:
        _is_suspended.reset(token)


class SettingsGuard:
    """Implements `SettingsChangeHook`."""

    def __init__(self, access: AccessControl) -> None:
        self._access = access

    @contextlib.contextmanager
    def wrap_change(self, before: Settings, after: Settings) -> Iterator[None]:
        """Require the permission for a change, and log its old and new values once it is saved."""
        changes = "" if _is_suspended.get() else _describe_protected_changes(before, after)
        actor = self._access.require_permission(Permission.CHANGE_SETTINGS).name if changes else ""
        yield
        if changes:
            self._access.write_log(actor, "changed", "settings", changes)

    def on_file_edited(self, before: Settings, after: Settings) -> None:
        """Log an edit that another program made to the settings file."""
        if changes := _describe_protected_changes(before, after):
            self._access.write_log(SYSTEM_ACTOR, "found edited", "settings.toml", changes)


def _describe_protected_changes(before: Settings, after: Settings) -> str:
    protected_values = {key: getattr(after.window, key) for key in _PROTECTED_WINDOW_KEYS}
    window = before.window.model_copy(update=protected_values)
    return describe_changes(before, after.model_copy(update={"window": window}))
