"""The `lightanomaly train` command, which writes a model bundle from labeled directories."""

import signal
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from threadpoolctl import threadpool_limits

from lightanomaly.cli.dataset_options import DatasetDirectories, LabelOverrides, parse_label_overrides
from lightanomaly.cli.train_output import JsonTrainOutput, TextTrainOutput
from lightanomaly.datasets.issues import raise_blocking_issues
from lightanomaly.datasets.validation import LongEventPolicy, validate_dataset
from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle
from lightanomaly.training.heads.dataset_checks import validate_fine_tuning_dataset
from lightanomaly.training.heads.fine_tuning import fine_tune_bundle, load_replay_buffers
from lightanomaly.training.lightanomalynet.train import DEFAULT_EPOCH_COUNT, train_lightanomalynet
from lightanomaly.training.staging import check_output_directory
from lightanomaly.utils.errors import UsageError


def command(
    folders: DatasetDirectories,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder for the new model.")] = None,
    arch: Annotated[
        Literal["lightanomalynet"] | None,
        typer.Option(case_sensitive=False, help="Train the paper's network from scratch."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Adapt this model, and keep its training. Else the shipped one."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same model.")] = 0,
    epochs: Annotated[
        int, typer.Option(min=1, max=10_000, help="For the paper's network.")
    ] = DEFAULT_EPOCH_COUNT,
    classes: LabelOverrides = None,
    long_events: Annotated[
        LongEventPolicy, typer.Option(help="What to do with a long event video that has no spans.")
    ] = "ask",
    check: Annotated[bool, typer.Option("--check", help="Only look at the folders, and report.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
) -> None:
    """Adapt the shipped model to labelled footage, and compare the two."""
    if arch and base:
        raise UsageError("--arch trains from scratch, so it takes no --base")
    if out:
        check_output_directory(out)
    elif not check:
        raise UsageError("Give --out DIR, the folder for the new model")
    base_bundle = None if arch else load_bundle(base or DEFAULT_MODEL)
    if base_bundle:
        load_replay_buffers(base_bundle)
    # SIGTERM unwinds the stack like Ctrl+C, which stops the child process and removes the staged bundle.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with closing(JsonTrainOutput() if as_json else TextTrainOutput()) as output:
        run_validation = (
            validate_fine_tuning_dataset if base_bundle else partial(validate_dataset, from_scratch=True)
        )
        report = run_validation(folders, parse_label_overrides(classes), long_events)
        output.print_report(report, is_final=check)
        for issue in report.issues:
            output.add_issue(issue)
        raise_blocking_issues(report.issues)
        if out and base_bundle and not check:
            # The matrices are small, so BLAS threads would only compete with live monitoring.
            with threadpool_limits(1):
                output.print_result(
                    *fine_tune_bundle(
                        report.clips,
                        base_bundle,
                        out,
                        seed=seed,
                        on_progress=output.print_progress,
                        on_issue=output.add_issue,
                    )
                )
        elif out and not check:
            output.print_result(
                train_lightanomalynet(
                    report.clips,
                    out,
                    epoch_count=epochs,
                    seed=seed,
                    on_progress=output.print_progress,
                    on_issue=output.add_issue,
                )
            )
    raise typer.Exit(0 if output.is_input_complete else 1)
