"""Arguments and table output shared by `train` and `evaluate`."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable

from lightanomaly.cli.terminal_text import replace_control_characters
from lightanomaly.evaluation.tables import NO_WRAP_COLUMNS, TextTable
from lightanomaly.utils.errors import UsageError

DatasetDirectories = Annotated[
    list[Path],
    typer.Argument(metavar="FOLDER", help="Folders with a sub-folder for each class.", readable=False),
]
LabelOverrides = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="NAME=LABEL",
        help="What a class's name means: normal, fall, violence, abnormal, skip, or a new kind. Repeatable.",
    ),
]


def parse_label_overrides(arguments: Iterable[str] | None) -> dict[str, str]:
    """Parse `--class NAME=LABEL` values into labels by class name."""
    label_overrides = {}
    for argument in arguments or ():
        name, _, label = (part.strip() for part in argument.rpartition("="))
        if not (name and label):
            raise UsageError(f"--class takes NAME=LABEL, such as misc=normal, not {argument}")
        label_overrides[name] = label
    return label_overrides


def create_plain_console(stderr: bool = False, width: int | None = None) -> Console:
    """Return a console that prints file and class names literally, without markup or emoji codes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may not cover the names.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_table(table: TextTable, width: int | None = None) -> None:
    """Print a table to standard output without wrapping its numeric cells."""
    columns = [Column(replace_control_characters(heading), overflow="fold") for heading in table.headings]
    for index, column in enumerate(columns):
        if column.header in NO_WRAP_COLUMNS:
            # The heading may wrap, which leaves more width for the name column.
            words = [*table.headings[index].split(), *(row[index] for row in table.rows)]
            column.width = max(map(len, words))
    rich_table = RichTable(
        *columns,
        title=table.title,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )
    for row in table.rows:
        rich_table.add_row(*map(replace_control_characters, row))
    create_plain_console(width=width).print(rich_table)
