"""The `lightanomaly doctor` command, which prints the results of the system checks."""

import json
import os
from typing import Annotated

import typer

from lightanomaly.cli import detection_options as options


def command(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each check.")] = False,
    model: options.ModelOption = None,
) -> None:
    """Check what this machine can do: cameras, sound, display, keyring, disk and models.

    Exits with 1 if a check fails. A warning, such as no sound on a server, is no failure.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from lightanomaly.cli.doctor_checks import run_checks

    console, has_failed = Console(), False
    for result in run_checks(model):
        has_failed |= result.status == "failed"
        if as_json:
            print(json.dumps(result.to_json()), flush=True)
            continue
        line = Table.grid()
        line.add_column(width=9, style={"ok": "green", "warning": "yellow", "failed": "red"}[result.status])
        line.add_column(width=15, style="bold")
        line.add_column(overflow="fold")
        line.add_row(result.status, result.check, Text(result.detail))
        console.print(line)
    raise typer.Exit(int(has_failed))
