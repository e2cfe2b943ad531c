"""Detection options shared by the commands. It imports only typer, so that `--help` starts quickly."""

from typing import Annotated, Any

import typer


def _create_option(name: str, metavar: str, help: str, **options: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="What to look for", **options)


ModelOption = Annotated[str | None, _create_option("--model", "M", "A model's name or folder.")]
KindsOption = Annotated[
    list[str] | None, _create_option("--kinds", "K,...", "Also: running, loitering, intrusion, unusual.")
]
SensitivityOption = Annotated[
    str,
    _create_option(
        "--sensitivity", "LEVEL", "lowest, low, normal, high or highest; or by kind: fall=high,violence=low."
    ),
]
ZonesOption = Annotated[
    list[str] | None,
    _create_option(
        "--zone",
        "KIND:AREA",
        "An ignore, privacy, intrusion, loitering or exempt (bed or sofa) zone, in fractions of "
        "the picture: intrusion:0.5,0,1,1 is the right half. Points X,Y X,Y X,Y make a polygon. "
        "May be repeated.",
    ),
]
LoiterTimeOption = Annotated[
    float | None,
    _create_option(
        "--loiter-time", "S", "Look for loitering of this many seconds; else 60.", min=1, max=86_400
    ),
]
RotateOption = Annotated[
    str | None,
    _create_option(
        "--rotate", "0|90|180|270", "Clockwise degrees that make the picture upright; else it is detected."
    ),
]
PersonDownTimeOption = Annotated[
    float | None,
    _create_option(
        "--person-down-time",
        "S",
        "Alarm when someone lies on the floor this long; else 30.",
        min=10,
        max=3600,
    ),
]
BaselineOption = Annotated[
    list[str] | None,
    _create_option("--normal", "PATH", "Ordinary footage from the same camera, to teach 'unusual'."),
]
