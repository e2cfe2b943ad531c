"""Writes the shift report, for the window and the command line."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

from lightanomaly.export.event_lists import validate_output_path, write_output_file
from lightanomaly.export.report_pdf import render_report_pdf
from lightanomaly.export.shift_record import read_shift_record
from lightanomaly.export.shift_summary import ShiftSummary, build_shift_summary
from lightanomaly.incidents.history import IncidentHistory
from lightanomaly.review.event_list import IncidentSource
from lightanomaly.review.library import Library
from lightanomaly.review.thumbnails import ThumbnailSource
from lightanomaly.settings.schema import Settings


def write_shift_report(
    output_path: Path,
    period: tuple[datetime, datetime],
    settings: Settings,
    history: IncidentHistory,
    library: Library,
    incident_source: IncidentSource,
) -> ShiftSummary:
    """Write the PDF report for `period` to `output_path`, and return its data."""
    validate_output_path(output_path)
    configured_cameras = [(camera.id, camera.name) for camera in settings.cameras]
    summary = build_shift_summary(*period, incident_source, history.get_coverage, library, configured_cameras)
    record = read_shift_record(history, summary, settings.get_site_name())
    with closing(ThumbnailSource(lambda: incident_source, library)) as thumbnails:
        write_output_file(output_path, render_report_pdf(summary, record, thumbnails.get_event_thumbnail))
    return summary
