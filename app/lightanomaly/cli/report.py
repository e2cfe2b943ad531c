"""The `lightanomaly report` command."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from lightanomaly.cli.operator_options import OperatorOption, PinFileOption, open_session


def command(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="A PDF to write, or a .csv or .json list.")],
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as '2027-01-31 22:00'; by default --hours before the end."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="By default now.")] = None,
    hours: Annotated[
        float, typer.Option(metavar="H", help="The length of the shift.", min=0.01, max=9600)
    ] = 12,
    operator_name: OperatorOption = None,
    pin_path: PinFileOption = None,
) -> None:
    """Write the shift report: each camera's minutes analysed, gaps, incidents and false alarms."""
    from lightanomaly.export import event_lists
    from lightanomaly.export.shift_report import write_shift_report
    from lightanomaly.incidents.audit import EXPORTED
    from lightanomaly.incidents.models import IncidentFilter
    from lightanomaly.incidents.store import IncidentStore
    from lightanomaly.review.event_list import StoredIncidentSource, iter_event_items
    from lightanomaly.review.library import Library
    from lightanomaly.settings.store import SettingsStore
    from lightanomaly.video.file.filename_timestamps import parse_datetime

    end = parse_datetime(until) if until else datetime.now().astimezone()
    start = parse_datetime(since) if since else (end - timedelta(hours=hours)).astimezone()
    if end <= start:
        raise typer.BadParameter("the shift must end after it starts")
    access = open_session(operator_name, pin_path)
    store, library = IncidentStore(), Library()
    incidents = StoredIncidentSource(store)
    if write_list := {".csv": event_lists.write_csv, ".json": event_lists.write_json}.get(out.suffix.lower()):
        incident_count = write_list(
            out, iter_event_items(incidents, library.event_store, IncidentFilter(since=start, until=end))
        )
    else:
        shift = write_shift_report(out, (start, end), SettingsStore().current, store, library, incidents)
        incident_count = sum(len(camera.items) for camera in shift.cameras)
    access.record_action(
        EXPORTED, "a list of events" if write_list else "a shift report", str(out.absolute())
    )
    print(f"Wrote {out}, with {incident_count} incident{'' if incident_count == 1 else 's'}.")
