"""The actors and actions of the audit log that code reads back. The strings are stored values."""

from collections.abc import Callable

from lightanomaly.incidents.models import Incident

SYSTEM_ACTOR = "LightAnomaly"
RETENTION_ACTOR = "retention"
ANONYMOUS_ACTOR = "Not signed in"
NON_OPERATOR_ACTORS = (SYSTEM_ACTOR, RETENTION_ACTOR, ANONYMOUS_ACTOR)

ACCEPTED_CERTIFICATE = "accepted a certificate"
CLASSIFIED = "judged"
DELETED = "deleted"
DELETED_VIDEO = "deleted the video of"
DELETION_REQUESTED = "requested deletion"
"""Logged by a console. The node logs the deletion itself."""
DENIED = "was refused"
EXPORTED = "exported"
HANDED_OVER = "handed over"
RESTORED = "restored a backup"
SIGNED_IN, SIGNED_OUT = "signed in", "signed out"
STARTED, STOPPED = "started", "stopped"

OUTCOME_NAMES = {"real": "genuine", "false": "false alarm", "unsure": "unsure", None: "not classified"}

LogWriter = Callable[[str, str, str, str], None]
"""Appends an entry with an actor, action, subject and detail to the audit log."""


def format_log_subject(incident: Incident) -> str:
    """Return the subject that identifies `incident` in the audit log."""
    return f"{incident.kind} at {incident.camera_name}, {incident.at.astimezone():%Y-%m-%d %H:%M:%S}"


def describe_deleted_incident(incident: Incident) -> str:
    """Return the status and outcome of an incident, as the detail of its deletion."""
    return f"{OUTCOME_NAMES[incident.verdict]}, {incident.status}, notes: {len(incident.list_notes())}"
