"""The output of `scan`: progress and notes on standard error, results on standard output."""

import json
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from lightanomaly.cli.terminal_text import replace_control_characters
from lightanomaly.inference.verifier.availability import format_verifier_failure
from lightanomaly.scan.result import ScanResult, format_percent
from lightanomaly.utils.timecode import format_time
from lightanomaly.vision.coverage import UNREADABLE, describe_gaps
from lightanomaly.vision.frame_rate import LOW_FRAME_RATE_MESSAGE

_REDRAW_INTERVAL_S = 0.1
"""Shortest time between two redraws of the progress bar."""


def to_printable(text: object) -> str:
    """Replace control characters and undecodable bytes, which a filename may contain, with `?`."""
    sanitized_text = replace_control_characters(text).replace("\n", "?")
    return sanitized_text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)


class ScanOutput:
    """Prints progress and results. It starts no thread, so that worker processes can be forked safely."""

    def __init__(self, as_json: bool, display_names: Mapping[Path, str]) -> None:
        """Prepare the output. `display_names` maps each path argument to its text as typed."""
        self._as_json, self._display_names = as_json, display_names
        self._results: list[ScanResult] = []
        self._drawn_at = 0.0
        self._progress_bar = None
        if sys.stderr.isatty():
            from rich import console, progress

            self._progress_bar = progress.Progress(
                progress.TextColumn("{task.description}"),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._progress_task = self._progress_bar.add_task("", total=1.0)

    def show_progress(self, description: str, fraction: float) -> None:
        """Update the progress bar, if standard error is a terminal."""
        if self._progress_bar and time.monotonic() - self._drawn_at > _REDRAW_INTERVAL_S:
            self._drawn_at = time.monotonic()
            self._progress_bar.update(self._progress_task, description=description, completed=fraction)
            self._progress_bar.start()
            self._progress_bar.refresh()

    def clear_progress(self) -> None:
        """Erase the progress bar."""
        if self._progress_bar and self._progress_bar.live.is_started:
            self._progress_bar.stop()

    def print_note(self, subject: object, text: str) -> None:
        """Print one line about `subject` to standard error."""
        self.clear_progress()
        print(to_printable(f"lightanomaly: {subject}: {text}"), file=sys.stderr)

    def add_result(self, result: ScanResult) -> None:
        """Print `result` as JSON, or keep it for the table. Errors are printed immediately."""
        if self._as_json:
            if sys.stdout.isatty():
                self.clear_progress()
            print(json.dumps(result.to_json() | {"path": self._get_display_name(result)}), flush=True)
        else:
            self._results.append(result)
        if result.verifier_error:
            self.print_note(self._get_display_name(result), format_verifier_failure(result.verifier_error))
        if result.error:
            self.print_note(self._get_display_name(result), result.error)
        for warning in _list_warnings(result) if self._as_json else ():
            self.print_note(self._get_display_name(result), warning)

    def print_summary(self) -> None:
        """Print the table and totals, unless the output is JSON or every video failed."""
        self.clear_progress()
        if any(result.status != "failed" for result in self._results):
            self._print_table()
            print(_format_summary(self._results))
            if any(map(_format_baseline_status, self._results)):
                print("While it learns, unusual raises nothing. Teach it beforehand with --normal.")

    def _get_display_name(self, result: ScanResult) -> str:
        return self._display_names.get(result.path, str(result.path))

    def _print_table(self) -> None:
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        columns = [Column(title, no_wrap=True) for title in ("Status", "Analysed", "Events")]
        table = Table(Column("Video", overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for result in self._results:
            table.add_row(
                Text(to_printable(self._get_display_name(result))),
                Text(result.status, "" if result.status == "ok" else "bold yellow"),
                format_time(result.analyzed_s),
                Text(_format_events(result), "bold red" if result.events else ""),
            )
        Console(width=None if sys.stdout.isatty() else 400).print(table)


def _format_events(result: ScanResult) -> str:
    lines = [
        f"{to_printable(event.kind)} at {format_time(event.start_s)}, score {event.score:.2f}"
        + (", stayed down" if event.stayed_down else "")
        for event in result.events
    ]
    lines += _list_warnings(result)
    if result.status == "partial":
        lines.append(f"{format_time(result.duration_s - result.readable_s)} not seen")
    return "\n".join(lines) or ("none" if result.status == "ok" else "not seen")


def _list_warnings(result: ScanResult) -> list[str]:
    return [
        text
        for text in (
            _format_baseline_status(result),
            f"analysed after turning it {result.rotation} degrees clockwise" if result.rotation else "",
            LOW_FRAME_RATE_MESSAGE if result.is_frame_rate_too_low else "",
            *describe_gaps(gap for gap in result.gaps if gap.cause != UNREADABLE),
        )
        if text
    ]


def _format_baseline_status(result: ScanResult) -> str:
    if not (result.baseline_status and result.baseline_status.was_suppressed):
        return ""
    if result.baseline_status.ready_s is None:
        return f"unusual is still learning ({format_percent(result.baseline_status.learned_fraction)})"
    return f"unusual was learning until {format_time(result.baseline_status.ready_s)}"


def _format_count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _format_summary(results: Sequence[ScanResult]) -> str:
    status_counts = Counter(result.status for result in results)
    event_count = _format_count(sum(len(result.events) for result in results), "event")
    analyzed_time = format_time(sum(result.analyzed_s for result in results))
    text = f"{event_count} in {_format_count(len(results), 'video')}; {analyzed_time} analysed"
    if skipped_s := sum(result.skipped_s for result in results):
        text += f", of which {format_time(skipped_s)} was still and passed over"
    incomplete_counts = [
        f"{status_counts[status]} {status}" for status in ("partial", "failed") if status_counts[status]
    ]
    return f"{text}. Not read whole: {', '.join(incomplete_counts)}." if incomplete_counts else f"{text}."
