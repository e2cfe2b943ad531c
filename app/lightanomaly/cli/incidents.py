"""The `lightanomaly incidents` command, which works with or without a running engine."""

import io
import json
import sys
from contextlib import closing
from typing import Annotated, Literal

import typer

from lightanomaly.cli.operator_options import OperatorOption, PinFileOption, open_session
from lightanomaly.utils.errors import UsageError, UserError


def command(
    action: Annotated[Literal["list", "acknowledge"], typer.Argument(metavar="list|acknowledge")],
    incident_ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The incidents to acknowledge.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="List one JSON object a line.")] = False,
    is_unacknowledged_only: Annotated[
        bool, typer.Option("--unacknowledged", help="List only the alarms that are waiting.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="List only the newest N.")
    ] = None,
    operator_name: OperatorOption = None,
    pin_path: PinFileOption = None,
) -> None:
    """List this machine's incidents, newest first, or acknowledge some.

    A running monitor or window takes an acknowledgement at once, and notifies its destinations.
    """
    if (action == "acknowledge") != bool(incident_ids):
        raise UsageError("Use `incidents list`, or `incidents acknowledge` with at least one ID")
    if incident_ids:
        _acknowledge_incidents(incident_ids, open_session(operator_name, pin_path).operator_name)
    else:
        _print_incidents(as_json, is_unacknowledged_only, limit)


def _print_incidents(as_json: bool, is_unacknowledged_only: bool, limit: int | None) -> None:
    from lightanomaly.cli.monitor_output import format_utc
    from lightanomaly.incidents.models import SEVERITY_NAMES, IncidentFilter
    from lightanomaly.incidents.store import IncidentStore

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    query = IncidentFilter(acknowledged=False if is_unacknowledged_only else None)
    with closing(IncidentStore()) as store:
        incidents = store.list_incidents(query, limit or -1) if store.database.path.exists() else []
    for incident in incidents:
        clip_path = store.build_clip_path(incident.id)
        fields = {
            "id": incident.id,
            "camera": incident.camera_name,
            "kind": incident.kind,
            "at": format_utc(incident.at),
            "score": round(incident.score, 3),
            "severity": SEVERITY_NAMES[incident.severity],
            "acknowledged_at": incident.acknowledged_at and format_utc(incident.acknowledged_at),
            "acknowledged_by": incident.acknowledged_by or None,
            "status": incident.status,
            "verdict": incident.verdict,
            "locked": incident.locked,
            "clip": str(clip_path) if clip_path.is_file() else None,
            "clip_stream": incident.clip_stream,
            "clip_fallback_cause": incident.clip_fallback_cause,
        }
        state = "acknowledged" if incident.acknowledged_at else "WAITING"
        line = f"{incident.id}  {incident.at.astimezone():%Y-%m-%d %H:%M:%S}  {state:12}  "
        line += f"{incident.camera_name}: {incident.kind}"
        print(json.dumps(fields) if as_json else "".join(filter(str.isprintable, line)))
    if store.database.is_damage_suspected:
        raise UserError(f"Damaged incidents in {store.database.path} are left out: run `lightanomaly doctor`")
    if not incidents and not as_json:
        print("There are no incidents.")


def _acknowledge_incidents(incident_ids: list[str], actor: str) -> None:
    from lightanomaly.live.api.commands import AcknowledgeIncident
    from lightanomaly.live.external_commands import send_external_commands

    error_messages = send_external_commands(
        [AcknowledgeIncident(incident_id=key, by=actor) for key in incident_ids]
    )
    for error_message in error_messages:
        print(f"lightanomaly: {error_message}", file=sys.stderr)
    raise typer.Exit(int(bool(error_messages)))
