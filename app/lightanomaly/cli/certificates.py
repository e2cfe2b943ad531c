"""The `lightanomaly certificates` command."""

from typing import Annotated

import typer

from lightanomaly.cli.operator_options import OperatorOption, PinFileOption, open_session
from lightanomaly.utils.errors import UsageError


def command(
    accept: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Trust the changed certificate that this camera presents."),
    ] = None,
    operator_name: OperatorOption = None,
    pin_path: PinFileOption = None,
) -> None:
    """List the pinned TLS certificates of cameras. It runs beside the window or monitor."""
    from lightanomaly.video.stream.certificate_pins import accept_certificate, list_pins, load_pin

    if accept:
        from lightanomaly.access.permissions import Permission
        from lightanomaly.incidents.audit import ACCEPTED_CERTIFICATE

        access = open_session(operator_name, pin_path, Permission.CHANGE_SETTINGS)
        if not (pin := load_pin(accept.lower())) or not pin.rejected_fingerprint:
            raise UsageError(
                f"No changed certificate was seen at {accept}: lightanomaly certificates lists them"
            )
        accept_certificate(pin)
        access.record_action(ACCEPTED_CERTIFICATE, pin.endpoint, pin.describe_change())
        print(f"{pin.endpoint} is now trusted with SHA-256 {pin.rejected_fingerprint}")
        return
    lines = [
        f"{pin.endpoint}  SHA-256 {pin.fingerprint}"
        + (pin.rejected_fingerprint and f"  CHANGED to {pin.rejected_fingerprint}")
        for pin in list_pins()
    ]
    print("\n".join(lines) or "No camera has been connected over TLS.")
