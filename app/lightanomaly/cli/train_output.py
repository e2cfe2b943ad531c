"""Text and JSON output of `train`."""

import json
import sys
from typing import Any

from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

from lightanomaly.cli.dataset_options import create_plain_console, print_table
from lightanomaly.cli.terminal_text import replace_control_characters
from lightanomaly.datasets.issues import ValidationIssue
from lightanomaly.datasets.validation import DatasetReport
from lightanomaly.evaluation.tables import TextTable, build_overall_table
from lightanomaly.inference.bundle import Bundle
from lightanomaly.training.comparison import ModelComparison, build_comparison_table
from lightanomaly.training.progress import TrainingProgress
from lightanomaly.utils.serialization import to_dict
from lightanomaly.utils.timecode import format_time

_ORIGIN_SUFFIXES = {"known": "", "new": " (a new kind)", "chosen": " (as you chose)", "unclear": ""}


class TrainOutput:
    """Base class that prints each issue once and records whether all input was read."""

    def __init__(self) -> None:
        self.issues: list[ValidationIssue] = []

    @property
    def is_input_complete(self) -> bool:
        """Whether every video was read completely."""
        return not any(issue.code == "unreadable" for issue in self.issues)

    def add_issue(self, issue: ValidationIssue) -> None:
        """Record and print an issue, unless it is a duplicate."""
        if issue not in self.issues:
            self.issues.append(issue)
            self._print_issue(issue)

    def _print_issue(self, issue: ValidationIssue) -> None:
        if issue.severity == "warning":
            print(replace_control_characters(f"lightanomaly: {issue}"), file=sys.stderr)


class JsonTrainOutput(TrainOutput):
    """Prints JSON lines: progress and issues to standard error, and only the result to standard output."""

    def print_report(self, report: DatasetReport, is_final: bool) -> None:
        """Print the dataset report. If `is_final`, it is the command's result and includes the clips."""
        line: dict[str, Any] = {
            "type": "survey",
            "ready": report.is_ready,
            "classes": [to_dict(summary) for summary in report.class_summaries],
            "names": [to_dict(name) for name in report.class_names],
            "problems": [to_dict(issue) for issue in report.issues],
        }
        if is_final:
            line["clips"] = [to_dict(clip) for clip in report.clips]
        _print_json_line(line, is_final)

    def print_progress(self, progress: TrainingProgress) -> None:
        """Print one progress update."""
        _print_json_line({"type": "progress", **to_dict(progress)})

    def print_result(self, bundle: Bundle, comparison: ModelComparison | None = None) -> None:
        """Print the new bundle's summary, all issues and the comparison."""
        fields = bundle.manifest.model_dump(
            include={"name", "architecture", "kinds", "thresholds", "held_out"}
        )
        issues = [to_dict(issue) for issue in self.issues]
        extra_fields = {"comparison": comparison.model_dump()} if comparison else {}
        _print_json_line(
            {"type": "result", "path": bundle.directory, **fields, "problems": issues, **extra_fields},
            is_final=True,
        )

    def close(self) -> None:
        """Do nothing, since every line is flushed when it is printed."""
        pass

    def _print_issue(self, issue: ValidationIssue) -> None:
        _print_json_line({"type": "problem", **to_dict(issue)})


def _print_json_line(line: dict[str, Any], is_final: bool = False) -> None:
    print(
        json.dumps(line, default=str, ensure_ascii=True),
        file=sys.stdout if is_final else sys.stderr,
        flush=True,
    )


class TextTrainOutput(TrainOutput):
    """Prints tables, and a progress bar if standard error is a terminal."""

    def __init__(self) -> None:
        super().__init__()
        console = create_plain_console(stderr=True)
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[more]}"),
        )
        self._progress_bar = Bar(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task_id = self._progress_bar.add_task("", total=1, more="")
        self._stage = ""

    def print_report(self, report: DatasetReport, is_final: bool) -> None:
        """Print the tables of class names and class sizes."""
        names = [
            (n.name, (n.label or "?") + _ORIGIN_SUFFIXES[n.origin], str(n.video_count))
            for n in report.class_names
        ]
        classes = [
            (c.label, str(c.clip_count), f"{c.minutes:.1f}", str(c.group_count))
            for c in report.class_summaries
        ]
        if names:
            print_table(TextTable("Names", ("Name", "Understood as", "Videos"), [*names]))
        if classes:
            print_table(TextTable("Classes", ("Class", "Clips", "Minutes", "Groups"), [*classes]))

    def print_progress(self, progress: TrainingProgress) -> None:
        """Update the progress bar, or print each new stage if there is no terminal."""
        if progress.stage != self._stage:
            self._stage = progress.stage
            self._progress_bar.start()
            if self._progress_bar.disable:
                print(f"{progress.stage.capitalize()}...", file=sys.stderr)
        eta_text = "" if progress.remaining_s is None else f"{format_time(progress.remaining_s, 0)} left"
        if progress.loss is not None and progress.accuracy is not None:
            eta_text += f", loss {progress.loss:.3f}, accuracy {progress.accuracy:.0%}"
        self._progress_bar.update(
            self._task_id, description=progress.stage.capitalize(), completed=progress.fraction, more=eta_text
        )

    def print_result(self, bundle: Bundle, comparison: ModelComparison | None = None) -> None:
        """Print the comparison or held-out metrics, and the bundle's location."""
        self.close()
        if comparison:
            print_table(build_comparison_table(comparison))
            print(f"{comparison.reason}\nRecommended: the {comparison.recommended} model.")
        elif held_out := bundle.manifest.held_out:
            table = build_overall_table(held_out)
            print_table(
                TextTable(
                    "On the held-out groups, which also chose the thresholds", table.headings, table.rows
                )
            )
        else:
            print("No groups could be held out, so the model is untested and has standard thresholds.")
        print(f"The model is in {bundle.directory}. It raises alarms of: {', '.join(bundle.manifest.kinds)}.")

    def close(self) -> None:
        """Remove the progress bar."""
        if not self._progress_bar.disable:
            self._progress_bar.stop()
