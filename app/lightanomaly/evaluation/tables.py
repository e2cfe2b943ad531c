"""Plain-text tables of evaluation metrics, shared by the terminal output and the HTML report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lightanomaly.evaluation.metrics import Metrics
from lightanomaly.utils.timecode import format_time

NO_WRAP_COLUMNS = ("Value", "95% interval", "Detected", "Normal clips alarmed", "False alarms", "AUC")
"""Headings of numeric columns, whose cells must not wrap in a narrow terminal."""


@dataclass(frozen=True, slots=True)
class TextTable:
    """A titled table of formatted, unescaped cells."""

    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


def format_metric(name: str, value: float | None) -> str:
    """Format the value of the metric `name`, or a dash if it is undefined."""
    if value is None:
        return "–"
    return {"auc": f"{value:.3f}", "f1": f"{value:.3f}", "false_alarms_per_hour": f"{value:.1f}"}.get(
        name, f"{value:.1%}"
    )


def format_confidence_interval(metrics: Metrics, name: str) -> str:
    """Format the 95% confidence interval of the metric `name`, or a dash if it is undefined."""
    return " to ".join(format_metric(name, end) for end in metrics["intervals"].get(name, ())) or "–"


def build_overall_table(metrics: Metrics) -> TextTable:
    """Tabulate each overall metric with its confidence interval and counts."""
    detected_clip_count, false_positives = metrics["detected"], metrics["normal_clips_alarmed"]
    lines = (
        (
            "Accuracy",
            "accuracy",
            f"{detected_clip_count + metrics['normal_clips'] - false_positives} of {metrics['clips']} clips",
        ),
        ("Recall", "recall", f"{detected_clip_count} of {metrics['event_clips']} event clips"),
        (
            "Precision",
            "precision",
            f"{detected_clip_count} of {detected_clip_count + false_positives} clips that alarmed",
        ),
        ("F1", "f1", ""),
        ("False-positive rate", "fp_rate", f"{false_positives} of {metrics['normal_clips']} normal clips"),
        ("AUC", "auc", ""),
        ("False alarms an hour", "false_alarms_per_hour", _format_false_alarms(metrics)),
    )
    rows: list[tuple[str, ...]] = [
        (title, format_metric(name, metrics[name]), format_confidence_interval(metrics, name), count)
        for title, name, count in lines
    ]
    if metrics["events"] > metrics["event_clips"]:
        detected_count, events = metrics["events_caught"], metrics["events"]
        rows.append(
            (
                "Events caught",
                format_metric("recall", detected_count / events),
                "",
                f"{detected_count} of {events} events",
            )
        )
    if delay := metrics["delay_s"]:
        count = f"{delay['count']} events; 90% within {delay['p90']:.1f} s"
        rows.append(("Median delay", f"{delay['median']:.1f} s", "", count))
    return TextTable("Overall", ("Figure", "Value", "95% interval", "Count"), rows)


def build_breakdown_table(dimension: str, metrics_by_name: Mapping[str, Metrics]) -> TextTable:
    """Tabulate one row for each subset along `dimension`, such as "kind" or "group"."""
    rows: list[tuple[str, ...]] = [
        (
            name,
            _format_count(subset["detected"], subset["event_clips"]),
            format_confidence_interval(subset, "recall"),
            _format_count(subset["normal_clips_alarmed"], subset["normal_clips"]),
            _format_false_alarms(subset),
            format_metric("auc", subset["auc"]),
        )
        for name, subset in metrics_by_name.items()
    ]
    headings = (
        dimension.capitalize(),
        "Detected",
        "95% interval",
        "Normal clips alarmed",
        "False alarms",
        "AUC",
    )
    return TextTable(f"By {dimension}", headings, rows)


def build_sensitivity_table(metrics: Metrics) -> TextTable:
    """Tabulate recall and false-alarm rates at each sensitivity level."""
    names = ("recall", "fp_rate", "false_alarms_per_hour")
    rows = [
        (level, *(format_metric(n, subset[n]) for n in names))
        for level, subset in metrics["by_sensitivity"].items()
    ]
    return TextTable(
        "By sensitivity", ("Sensitivity", "Recall", "False-positive rate", "False alarms an hour"), rows
    )


def build_error_tables(metrics: Metrics) -> list[TextTable]:
    """Return the non-empty tables of worst misses, worst false alarms and incompletely read videos."""
    miss_rows: list[tuple[str, ...]] = [
        (
            _shorten_path(missed_event["path"]),
            missed_event["label"],
            _format_time_range(missed_event),
            f"{missed_event['peak']:.2f}",
        )
        for missed_event in metrics["worst_misses"]
    ]
    alarms: list[tuple[str, ...]] = [
        (_shorten_path(alarm["path"]), alarm["kind"], _format_time_range(alarm), f"{alarm['score']:.2f}")
        for alarm in metrics["worst_false_alarms"]
    ]
    incomplete_rows: list[tuple[str, ...]] = [
        (_shorten_path(video["path"]), video["status"], video["error"]) for video in metrics["not_read_whole"]
    ]
    tables = [
        TextTable("Worst misses", ("File", "Label", "When", "Peak"), miss_rows),
        TextTable("Worst false alarms", ("File", "Kind", "When", "Score"), alarms),
        TextTable("Not read whole", ("File", "Status", "Cause"), incomplete_rows),
    ]
    return [table for table in tables if table.rows]


def build_all_tables(metrics: Metrics, max_group_count: int | None = None) -> list[TextTable]:
    """Return all tables. `max_group_count` limits the group table to the groups with most errors."""
    tables = [build_overall_table(metrics)]
    for dimension, min_count in (("kind", 1), ("set", 2)):
        if len(metrics[f"by_{dimension}"]) >= min_count:
            tables.append(build_breakdown_table(dimension, metrics[f"by_{dimension}"]))
    groups = {name: subset for name, subset in metrics["by_group"].items() if subset["grouped"]}
    if max_group_count and len(groups) > max_group_count:
        sorted_groups = sorted(
            groups, key=lambda name: (groups[name]["accuracy"] - 1) * groups[name]["clips"]
        )
        table = build_breakdown_table(
            "group", {name: groups[name] for name in sorted_groups[:max_group_count]}
        )
        tables.append(
            TextTable(f"The {max_group_count} worst of {len(groups)} groups", table.headings, table.rows)
        )
    elif groups and len(metrics["by_group"]) > 1:
        tables.append(build_breakdown_table("group", groups))
    return [*tables, build_sensitivity_table(metrics), *build_error_tables(metrics)]


def format_baseline_note(metrics: Metrics) -> str:
    """Return a note if the motion baseline was incomplete in any clip, else an empty string."""
    if not (count := metrics["unusual_learning_clips"]):
        return ""
    return (
        f"The kind unusual was still learning in {count} of {metrics['clips']} clips, and raised nothing "
        "meanwhile: teach it with --normal."
    )


def _format_count(count: int, total: int) -> str:
    return f"{count} of {total}" if total else "–"


def _format_false_alarms(metrics: Metrics) -> str:
    minutes = metrics["normal_minutes"]
    return f"{metrics['false_alarms']} in {minutes:.1f} min" if minutes or metrics["false_alarms"] else "–"


def _shorten_path(path: str) -> str:
    return Path(*Path(path).parts[-3:]).as_posix()


def _format_time_range(item: Metrics) -> str:
    if item["start_s"] is None:
        return "whole clip"
    return f"{format_time(item['start_s'])} to {format_time(item['end_s'])}"
