"""Maps each command to the permission that it needs."""

import socket

from lightanomaly.access.control import AccessControl, Principal
from lightanomaly.access.permissions import Permission
from lightanomaly.incidents.models import Incident
from lightanomaly.live.api import commands

_OPERATING_COMMANDS = (
    commands.IncidentCommand,
    commands.AcknowledgeFault,
    commands.AcceptView,
    commands.SnoozeCamera,
    commands.SnoozeKind,
    commands.MuteAlarms,
    commands.RaiseTestAlarm,
    commands.SetPlaying,
    commands.SeekPlayback,
    commands.StepFrames,
    commands.SetSpeed,
)
"""Commands that need no sign-in. Any other command needs a supervisor."""


def format_console_actor(name: str) -> str:
    """Return the name under which nodes log an operator of this machine."""
    return f"{name} at {socket.gethostname()}"


def authorize_command(
    access: AccessControl, command: commands.Command, incident: Incident | None, is_file: bool = False
) -> Principal:
    """Return who sends `command`, or raise PermissionDeniedError.

    Args:
        incident: The incident that the command targets, if any.
        is_file: Whether the command targets an open file, which no alarm depends on.
    """
    sender = Principal(command.by, command.role) if command.by else None
    is_transient = is_file or bool(incident and not incident.live)
    permission = (
        Permission.OPERATE
        if is_transient
        else get_required_permission(command, incident, command.by or access.operator_name)
    )
    return access.require_permission(permission, sender)


def get_required_permission(command: commands.Command, incident: Incident | None, actor: str) -> Permission:
    """Return the permission that `actor` needs to send `command` for a live camera or a stored incident."""
    match command:
        case commands.DeleteIncident():
            return Permission.DELETE
        # These two end an incident's exemption from retention, which would be an indirect deletion.
        case commands.LockIncident(locked=False):
            return Permission.UNPROTECT
        case commands.SetVerdict(verdict="false" | "unsure") if incident and incident.verdict == "real":
            is_own = incident.classified_by in (actor, format_console_actor(actor))
            return Permission.OPERATE if is_own else Permission.UNPROTECT
        case commands.SetArmed():
            return Permission.OPERATE if command.armed else Permission.DISARM
        case commands.SetModel() | commands.FitMotionBaseline():
            return Permission.CHANGE_MODELS
    return Permission.OPERATE if isinstance(command, _OPERATING_COMMANDS) else Permission.CHANGE_SETTINGS
