"""The `lightanomaly setup` command, which installs the pretrained weights."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer


def command(
    source_directory: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="DIRECTORY",
            exists=True,
            file_okay=False,
            help="Take the checkpoints from this folder instead of downloading them.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print progress as one JSON object a line.")
    ] = False,
) -> None:
    """Download and convert the pretrained weights that the default model needs.

    It returns at once when they are installed. Afterwards nothing needs a network.
    LIGHTANOMALY_MODEL_CACHE overrides where they are kept.
    """
    from lightanomaly.inference.verifier.backbone import get_cache_directory
    from lightanomaly.inference.verifier.weights import install_backbones

    installers = [install_backbones]
    """Each is idempotent. An option for optional weights appends its installer."""
    for install_weights in installers:
        install_weights(
            source_directory, _print_json_progress if as_json else _ProgressPrinter().print_progress
        )
    if as_json:
        print(json.dumps({"type": "installed", "directory": str(get_cache_directory())}))
    else:
        print(f"The weights are installed in {get_cache_directory()}")


def _print_json_progress(message: str, fraction: float | None) -> None:
    print(json.dumps({"type": "progress", "message": message, "fraction": fraction}), flush=True)


class _ProgressPrinter:
    """Prints a line to standard error for each stage, and for each tenth of a download."""

    def __init__(self) -> None:
        self._last_line = ""

    def print_progress(self, message: str, fraction: float | None) -> None:
        line = f"{message}: {int(fraction * 10) * 10}%" if fraction and fraction >= 0.1 else message
        if line != self._last_line:
            self._last_line = line
            print(line, file=sys.stderr, flush=True)
