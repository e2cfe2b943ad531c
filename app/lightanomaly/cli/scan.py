"""The `lightanomaly scan` command."""

import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lightanomaly.cli import detection_options as flags
from lightanomaly.cli import scan_export
from lightanomaly.utils.errors import UsageError
from lightanomaly.video.urls import get_source_kind, redact_url

if TYPE_CHECKING:
    from lightanomaly.scan.dask_pool import DaskScanExecutor
    from lightanomaly.scan.process_pool import ProcessScanExecutor
    from lightanomaly.scan.task import ScanJob


def _create_speed_option(name: str, help: str, **options: Any) -> Any:
    return typer.Option(name, help=help, rich_help_panel="Speed", **options)


def command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Videos, and folders of them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each video.")] = False,
    model: flags.ModelOption = None,
    kinds: flags.KindsOption = None,
    sensitivity: flags.SensitivityOption = "normal",
    zones: flags.ZonesOption = None,
    loiter_s: flags.LoiterTimeOption = None,
    person_down_s: flags.PersonDownTimeOption = None,
    normal: flags.BaselineOption = None,
    rotate: flags.RotateOption = None,
    export: scan_export.ExportDirectoryOption = None,
    annotate: scan_export.AnnotateOption = False,
    timestamp: scan_export.TimestampOption = False,
    case_number: scan_export.CaseNumberOption = "",
    ranges: scan_export.RangesOption = None,
    margin_s: scan_export.MarginOption = 10,
    csv: scan_export.CsvPathOption = None,
    events_json: scan_export.JsonPathOption = None,
    workers: Annotated[
        int | None,
        _create_speed_option("--workers", "Processes to use; by default one a core.", metavar="N", min=1),
    ] = None,
    cluster: Annotated[
        str | None,
        _create_speed_option("--cluster", "Scan on the workers of this Dask scheduler.", metavar="ADDRESS"),
    ] = None,
    thorough: Annotated[bool, _create_speed_option("--no-skip", "Decode static intervals too.")] = False,
    hardware: Annotated[
        bool, _create_speed_option("--hardware-decoding", "Decode on the graphics card, if it can.")
    ] = False,
) -> None:
    """Analyse files and folders as fast as possible.

    Exits with 0 when all input was read completely, 1 when some was not, and 2 for wrong usage.
    """
    # Read when NumPy is imported. There is one worker process per core, so BLAS needs no threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from lightanomaly.cli.scan_input import add_motion_baseline, collect_video_paths
    from lightanomaly.cli.scan_options import build_detection_settings, validate_rule_kinds
    from lightanomaly.cli.scan_output import ScanOutput
    from lightanomaly.inference.bundle import load_bundle
    from lightanomaly.inference.pipeline import get_thresholds
    from lightanomaly.inference.verifier.availability import MISSING_WEIGHTS_MESSAGE, is_missing_weights
    from lightanomaly.scan.recordings import scan_recordings
    from lightanomaly.scan.task import ScanJob

    if stream := next((path for path in paths if get_source_kind(path) == "stream"), None):
        raise UsageError(f"{redact_url(stream)} is a camera, and scan reads files: use lightanomaly monitor")
    if not all(paths):
        raise UsageError("A path is empty")
    detection_settings = build_detection_settings(
        kinds or [], sensitivity, zones or [], loiter_s, bool(normal), rotate, person_down_s
    )
    job = ScanJob(
        load_bundle(model),
        detection_settings,
        should_skip_static=not thorough,
        use_hardware_decoding=hardware,
    )
    validate_rule_kinds(detection_settings, get_thresholds(job.bundle, detection_settings))
    exporter = scan_export.ScanExporter(
        export, annotate, ranges, margin_s, csv, events_json, timestamp, case_number
    )
    results = []
    output = ScanOutput(as_json, {Path(path): path for path in paths})
    try:
        video_paths, is_complete = collect_video_paths(paths, output)
        if normal:
            job, is_baseline_complete = add_motion_baseline(normal, job, output)
            is_complete &= is_baseline_complete
        # Exclude imported objects from garbage collection, which would slow each worker and the exit.
        gc.freeze()
        with _create_executor(job, cluster, workers) as executor:
            if is_missing_weights(job.bundle) and any(map(os.path.exists, video_paths)):
                output.print_note("warning", MISSING_WEIGHTS_MESSAGE)
            description = "Scanning" if len(video_paths) == 1 else f"Scanning {len(video_paths)} videos"
            for result in scan_recordings(
                video_paths, executor, lambda progress: output.show_progress(description, progress)
            ):
                output.add_result(result)
                results.append(result)
                is_complete &= result.status == "ok"
    finally:
        output.print_summary()
    is_complete &= exporter.export_results(results, job, output.print_note)
    raise typer.Exit(0 if is_complete else 1)


def _create_executor(
    job: "ScanJob", cluster_address: str | None, worker_count: int | None
) -> "ProcessScanExecutor | DaskScanExecutor":
    if cluster_address:
        from lightanomaly.scan.dask_pool import DaskScanExecutor

        return DaskScanExecutor(job, cluster_address)
    from lightanomaly.scan.process_pool import ProcessScanExecutor

    # Forking avoids repeating the imports in each worker, but macOS system libraries are not fork-safe.
    return ProcessScanExecutor(job, worker_count, start_method="fork" if sys.platform == "linux" else "spawn")
