"""The `lightanomaly evaluate` command, which measures a model on labeled directories."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from lightanomaly.cli.dataset_options import (
    DatasetDirectories,
    LabelOverrides,
    create_plain_console,
    parse_label_overrides,
    print_table,
)
from lightanomaly.cli.detection_options import PersonDownTimeOption
from lightanomaly.cli.scan_input import add_motion_baseline
from lightanomaly.cli.scan_options import build_detection_settings, validate_rule_kinds
from lightanomaly.cli.scan_output import ScanOutput
from lightanomaly.cli.terminal_text import replace_control_characters
from lightanomaly.datasets.issues import raise_blocking_issues
from lightanomaly.datasets.loader import read_dataset
from lightanomaly.evaluation.evaluation import evaluate_model
from lightanomaly.evaluation.report import write_report
from lightanomaly.evaluation.tables import build_all_tables, format_baseline_note
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import get_thresholds
from lightanomaly.inference.verifier.availability import (
    MISSING_WEIGHTS_MESSAGE,
    format_verifier_failure,
    is_missing_weights,
)
from lightanomaly.scan.task import ScanJob
from lightanomaly.utils.errors import UsageError

_MAX_LISTED_GROUPS = 12


def command(
    folders: DatasetDirectories,
    model: Annotated[str | None, typer.Option(help="A bundle's folder, or a model's name.")] = None,
    kinds: Annotated[
        list[str] | None, typer.Option(metavar="K,...", help="Also: running, loitering, intrusion, unusual.")
    ] = None,
    sensitivity: Annotated[str, typer.Option(metavar="LEVEL", help="As for scan.")] = "normal",
    zones: Annotated[
        list[str] | None, typer.Option("--zone", metavar="KIND:AREA", help="As for scan.")
    ] = None,
    loiter_s: Annotated[
        float | None, typer.Option("--loiter-time", metavar="S", min=1, max=86_400, help="As for scan.")
    ] = None,
    person_down_s: PersonDownTimeOption = None,
    normal: Annotated[list[str] | None, typer.Option(metavar="PATH", help="As for scan.")] = None,
    rotate: Annotated[str | None, typer.Option(metavar="0|90|180|270", help="As for scan.")] = None,
    classes: LabelOverrides = None,
    report: Annotated[Path | None, typer.Option(metavar="DIR", help="Write evaluation.html there.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a model on labelled footage, with the pipeline that watches cameras."""
    if report and report.exists() and not report.is_dir():
        raise UsageError(f"{report} is a file: --report takes a folder")
    job = ScanJob(
        load_bundle(model),
        build_detection_settings(
            kinds or [], sensitivity, zones or [], loiter_s, bool(normal), rotate, person_down_s
        ),
    )
    validate_rule_kinds(job.detection_settings, get_thresholds(job.bundle, job.detection_settings))
    dataset = read_dataset(folders, parse_label_overrides(classes))
    raise_blocking_issues(dataset.issues)
    warnings = [str(issue) for issue in dataset.issues]
    is_baseline_complete = True
    if normal:
        job, is_baseline_complete = add_motion_baseline(normal, job, ScanOutput(as_json, {}))
    error_console = create_plain_console(stderr=True)
    # Manual refresh avoids a background thread, which would be unsafe when the workers are forked.
    with Progress(
        console=error_console, transient=True, auto_refresh=False, disable=not error_console.is_terminal
    ) as bar:
        task = bar.add_task("Scoring", total=1)
        evaluation = evaluate_model(
            dataset.clips, job, lambda fraction: bar.update(task, completed=fraction, refresh=True)
        )
    metrics = evaluation.build_summary()
    warnings += [f"{video['path']}: {video['error']}" for video in metrics["not_read_whole"]]
    warnings += [
        f"No alarm of the kind {label} is switched on, so its clips count as missed: see --kinds."
        for label in metrics["labels_not_watched"]
    ]
    warnings += [MISSING_WEIGHTS_MESSAGE] if is_missing_weights(job.bundle) else []
    warnings += map(format_verifier_failure, {item.verifier_error for item in evaluation.predictions} - {""})
    baseline_note = format_baseline_note(metrics)
    if as_json:
        print(json.dumps(metrics))
        warnings += [baseline_note] if baseline_note else []
    else:
        create_plain_console().print(f"Model {metrics['model']}, at {metrics['sensitivity']} sensitivity\n")
        for table in build_all_tables(metrics, _MAX_LISTED_GROUPS):
            print_table(table)
        if baseline_note:
            print(baseline_note)
    for warning in warnings:
        print(replace_control_characters(f"lightanomaly: {warning}"), file=sys.stderr)
    if report:
        print(f"Report: {write_report(evaluation, metrics, report)}", file=sys.stderr)
    raise typer.Exit(1 if metrics["not_read_whole"] or not is_baseline_complete else 0)
