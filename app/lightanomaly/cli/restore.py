"""The `lightanomaly restore` command."""

from pathlib import Path
from typing import Annotated

import typer

from lightanomaly.cli import passphrase_options as options
from lightanomaly.cli.operator_options import OperatorOption, PinFileOption, open_session


def command(
    archive_path: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `backup` wrote.")],
    should_replace: Annotated[
        bool, typer.Option("--replace", help="Set the existing state aside instead of refusing.")
    ] = False,
    should_prompt: options.PasswordsOption = False,
    passphrase_path: options.PassphraseFileOption = None,
    operator_name: OperatorOption = None,
    pin_path: PinFileOption = None,
) -> None:
    """Restore a backup. LightAnomaly must not be running on this machine."""
    from lightanomaly.access.permissions import Permission
    from lightanomaly.backup.restore import StagedRestore, require_empty_state

    access = open_session(operator_name, pin_path, Permission.BACK_UP)
    if not should_replace:
        require_empty_state()
    passphrase = options.read_passphrase(should_prompt, passphrase_path, should_confirm=False)
    staged_restore = StagedRestore(archive_path, passphrase, access.operator_name)
    notes = staged_restore.apply(should_replace)
    print(
        f"Restored the backup of {staged_restore.manifest.created_at.astimezone():%Y-%m-%d %H:%M}.",
        *notes,
        sep="\n",
    )
    if staged_restore.manifest.encrypted_secrets and passphrase is None:
        print("The backup has encrypted passwords: restore it with --replace --passwords to get them.")
