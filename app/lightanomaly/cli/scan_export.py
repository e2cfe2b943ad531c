"""The export options of `scan`: clips, manifests and event lists."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.utils.timecode import parse_time

if TYPE_CHECKING:
    from lightanomaly.review.event_store import RecordingEvent
    from lightanomaly.scan.result import ScanResult
    from lightanomaly.scan.task import ScanJob
    from lightanomaly.video.file.recording import Recording


def _create_export_option(name: str, metavar: str | None, help: str, **options: object) -> object:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Export", **options)  # type: ignore[call-overload]


ExportDirectoryOption = Annotated[
    Path | None, _create_export_option("--export", "DIR", "Write each event's clip and manifest into DIR.")
]
AnnotateOption = Annotated[
    bool, _create_export_option("--annotate", None, "Also export a copy with box and time drawn on.")
]
TimestampOption = Annotated[
    bool, _create_export_option("--timestamp", None, "Also export a copy with only the time drawn on.")
]
CaseNumberOption = Annotated[str, _create_export_option("--case", "TEXT", "The cover sheet's case number.")]
RangesOption = Annotated[
    list[str] | None,
    _create_export_option(
        "--range", "FROM-TO", "Export this interval of one recording, such as 1:30-2:10, and not the events."
    ),
]
MarginOption = Annotated[
    float,
    _create_export_option("--margin", "S", "Seconds to export on each side of an event.", min=0, max=3600),
]
CsvPathOption = Annotated[
    Path | None, _create_export_option("--csv", "FILE", "Write the list of events as CSV.")
]
JsonPathOption = Annotated[
    Path | None, _create_export_option("--events-json", "FILE", "Write the list of events as JSON.")
]


def parse_range(text: str) -> tuple[float, float]:
    """Parse a `--range` value, FROM-TO, into start and end seconds."""
    if len(bounds := re.split(r"[-–—]|\.\.| to ", text)) != 2:
        raise UsageError(f"--range {text}: write FROM-TO, such as 1:30-2:10")
    start_s, end_s = map(parse_time, bounds)
    if end_s <= start_s:
        raise UsageError(f"--range {text}: the end must come after the start")
    return start_s, end_s


@dataclass
class ScanExporter:
    """Writes the clips and event lists that the export options request."""

    output_directory: Path | None = None
    should_annotate: bool = False
    ranges: Sequence[str] | None = None
    margin_s: float = 10.0
    csv_path: Path | None = None
    json_path: Path | None = None
    should_timestamp: bool = False
    case_number: str = ""

    def __post_init__(self) -> None:
        """Validate the options, so that a usage error is reported before the scan starts."""
        self._intervals = [parse_range(text) for text in self.ranges or ()]
        dependent_options = {
            "--range": self._intervals,
            "--annotate": self.should_annotate,
            "--timestamp": self.should_timestamp,
            "--case": self.case_number,
        }
        for option, value in dependent_options.items():
            if value and not self.output_directory:
                raise UsageError(f"{option} needs --export DIR")
        if len(self.case_number) > 200:
            raise UsageError("--case takes at most 200 characters")
        if self.output_directory and self.output_directory.exists() and not self.output_directory.is_dir():
            raise UsageError(f"--export {self.output_directory}: that is a file; give a directory")
        for output_path in filter(None, (self.csv_path, self.json_path)):
            from lightanomaly.export.event_lists import validate_output_path

            validate_output_path(output_path)

    def export_results(
        self, results: Sequence["ScanResult"], job: "ScanJob", print_note: Callable[[object, str], None]
    ) -> bool:
        """Write the requested outputs, and return whether all succeeded.

        Consecutive files of one camera form one recording, so a clip may span a file boundary.
        """
        if not (self.output_directory or self.csv_path or self.json_path):
            return True
        from lightanomaly.export import event_lists
        from lightanomaly.export.scan_results import group_events_by_recording
        from lightanomaly.review.event_list import EventListItem

        if any(
            output_path and output_path.resolve() == result.path.resolve()
            for result in results
            for output_path in (self.csv_path, self.json_path)
        ):
            raise UsageError("--csv and --events-json must not name one of the input videos")
        events_by_recording = group_events_by_recording(results, job)
        items = [
            EventListItem.from_event(event)
            for _, recording_events in events_by_recording
            for event in recording_events
        ]
        for output_path, write_events in (
            (self.csv_path, event_lists.write_csv),
            (self.json_path, event_lists.write_json),
        ):
            if output_path:
                print_note(output_path, f"{write_events(output_path, items)} listed")
        if self._intervals and len(events_by_recording) != 1:
            raise UsageError(f"--range needs one recording, and these videos make {len(events_by_recording)}")
        return all(
            [
                self._export_recording(*recording_with_events, job, print_note)
                for recording_with_events in events_by_recording
            ]
            if self.output_directory
            else []
        )

    def _export_recording(
        self,
        recording: "Recording",
        recording_events: Sequence["RecordingEvent"],
        job: "ScanJob",
        print_note: Callable[[object, str], None],
    ) -> bool:
        from lightanomaly.access.control import get_default_operator_name
        from lightanomaly.cli.operator_options import read_settings_or_defaults
        from lightanomaly.export.clips import ExportDetails, export_clip
        from lightanomaly.export.ranges import build_export_range, get_padded_interval
        from lightanomaly.export.scan_results import score_interval
        from lightanomaly.review.scanning.parameters import ScanParameters
        from lightanomaly.scan.score_table import ScoreTable

        parameters, is_complete = ScanParameters.from_bundle(job.bundle, job.detection_settings), True
        settings = read_settings_or_defaults()
        details = ExportDetails(
            get_default_operator_name(settings.operator), settings.get_site_name(), self.case_number
        )
        events = [
            (get_padded_interval(recording, event, self.margin_s), event.kind) for event in recording_events
        ]
        for interval, title in [(interval, "range") for interval in self._intervals] or events:
            try:
                scores = score_interval(job, recording, interval) if self.should_annotate else ScoreTable()
                export_range = build_export_range(
                    recording, interval, parameters, recording_events, scores, title
                )
                print_note(
                    export_clip(
                        export_range,
                        self.output_directory or Path(),
                        self.should_annotate,
                        should_timestamp=self.should_timestamp,
                        details=details,
                    ),
                    "exported",
                )
            except UserError as error:
                print_note(recording.id, f"not exported: {error}")
                is_complete = False
        return is_complete
