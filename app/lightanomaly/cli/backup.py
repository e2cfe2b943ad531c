"""The `lightanomaly backup` command."""

from pathlib import Path
from typing import Annotated

import typer

from lightanomaly.cli import passphrase_options as options
from lightanomaly.cli.operator_options import OperatorOption, PinFileOption, open_session


def command(
    output_path: Annotated[Path, typer.Argument(metavar="FILE", help="The zip file to write.")],
    should_prompt: options.PasswordsOption = False,
    passphrase_path: options.PassphraseFileOption = None,
    operator_name: OperatorOption = None,
    pin_path: PinFileOption = None,
) -> None:
    """Write settings, incidents, clips, scans and models to one file. Cameras can keep running.

    Passwords are left out unless a passphrase encrypts them.
    """
    from lightanomaly.access.permissions import Permission
    from lightanomaly.incidents.audit import EXPORTED

    access = open_session(operator_name, pin_path, Permission.BACK_UP)
    passphrase = options.read_passphrase(should_prompt, passphrase_path, should_confirm=True)
    from lightanomaly.backup.create import create_backup

    notes = create_backup(output_path, passphrase)
    access.record_action(EXPORTED, "a backup", str(output_path.absolute()))
    print(f"Wrote {output_path}, {output_path.stat().st_size / 1e6:,.1f} MB.", *notes, sep="\n")
    if notes and passphrase is None:
        print("With --passwords, the backup includes passwords, encrypted.")
