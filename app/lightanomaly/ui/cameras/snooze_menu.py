"""Menu entries that snooze a camera or one of its alarm types."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from lightanomaly.live.api.commands import Command, SnoozeCamera, SnoozeKind
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.widgets.controls import add_action

_SNOOZE_DURATIONS_S = {"5 minutes": 300, "15 minutes": 900, "1 hour": 3600, "4 hours": 14_400}


def create_snooze_command(camera_id: str, kind: str | None, duration_s: float | None = None) -> Command:
    """Return the command that snoozes `kind`, or the whole camera for None."""
    if kind is None:
        return SnoozeCamera(camera_id=camera_id, seconds=duration_s)
    return SnoozeKind(camera_id=camera_id, kind=kind, seconds=duration_s)


def add_snooze_actions(
    menu: QMenu, camera: CameraSnapshot, kind: str | None, send_command: Callable[[Command], object]
) -> None:
    """Append the snooze durations of `kind`, or of the whole camera for None, and an entry to end it."""
    durations_s = {f"For {text}": duration_s for text, duration_s in _SNOOZE_DURATIONS_S.items()}
    if camera.snoozed_s if kind is None else kind in camera.kind_snoozed_s:
        durations_s["End the snooze"] = 0
    for text, duration_s in durations_s.items():
        add_action(menu, text, partial(send_command, create_snooze_command(camera.id, kind, duration_s)))
