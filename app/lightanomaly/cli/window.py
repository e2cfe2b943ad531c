"""The default command, `lightanomaly [SOURCE...]`, which opens the window."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from lightanomaly import __version__
from lightanomaly.cli import detection_options as options
from lightanomaly.cli.qt_libraries import list_missing_packages
from lightanomaly.cli.url_arguments import restore_url_arguments
from lightanomaly.settings.paths import DEMO_NAME, get_demo_path
from lightanomaly.utils.errors import UsageError
from lightanomaly.video.urls import get_source_kind


def command(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE", help="Files, stream addresses or webcams, beside the saved cameras."
        ),
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Play a drawn clip in which someone falls.")] = False,
    model: options.ModelOption = None,
    kinds: options.KindsOption = None,
    home: Annotated[
        Path | None, typer.Option("--home", help="The state folder, in place of LIGHTANOMALY_HOME.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Open the window. With no display, scan the files or the demo in the terminal instead."""
    if version:
        print(f"lightanomaly {__version__}")
        return
    if home:
        os.environ["LIGHTANOMALY_HOME"] = str(home.expanduser().absolute())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    named_sources: list[tuple[str, str | None]] = [
        (source, None) for source in restore_url_arguments(sources or ())
    ]
    if demo:
        named_sources.append((str(get_demo_path()), DEMO_NAME))
    if (display_error := get_display_error()) is None:
        from lightanomaly.cli.scan_options import build_detection_settings
        from lightanomaly.ui.app import run

        raise typer.Exit(
            run(
                named_sources,
                model,
                build_detection_settings(kinds or [], "normal", [], None, has_baseline_footage=False).kinds,
            )
        )
    if any(get_source_kind(source) != "file" for source in sources or ()):
        raise UsageError(
            f"{display_error}, so there is no window. Watch cameras without one: lightanomaly monitor"
        )
    input_description = "the files" if sources else "the demo, a synthetic clip,"
    print(
        f"{display_error}, so there is no window: scanning {input_description} in the terminal.",
        file=sys.stderr,
    )
    from lightanomaly.cli.scan import command as scan

    scan([source for source, _ in named_sources] or [str(get_demo_path())], model=model, kinds=kinds)


def get_display_error() -> str | None:
    """Initialize Qt and return None, or return the reason why no window can be opened."""
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        return "There is no display"
    try:
        from lightanomaly.ui.display import create_application
    except ImportError as error:
        return f"Qt cannot be loaded ({error}){_format_missing_packages()}"
    return None if create_application() else f"The display cannot be opened{_format_missing_packages()}"


def _format_missing_packages() -> str:
    """Return an installation hint. Qt's own message names libxcb-cursor0 whichever library is missing."""
    packages = " ".join(list_missing_packages())
    return (
        f" (system packages are missing; on Debian or Ubuntu: sudo apt-get install {packages})"
        if packages
        else ""
    )
