"""The options with which `backup` and `restore` get a passphrase. An argument would show in `ps`."""

from pathlib import Path
from typing import Annotated

import typer

from lightanomaly.utils.errors import UsageError

PasswordsOption = Annotated[
    bool,
    typer.Option("--passwords", help="Include passwords, and ask for the passphrase that encrypts them."),
]
PassphraseFileOption = Annotated[
    Path | None,
    typer.Option("--passphrase-file", metavar="FILE", help="As --passwords, with the passphrase from FILE."),
]


def read_secret_file(path: Path) -> str:
    """Return the first line of `path`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readline(4096).rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read the passphrase or PIN from {path}: {error}") from None


def read_passphrase(should_prompt: bool, path: Path | None, should_confirm: bool) -> str | None:
    """Return the first line of `path`, or a typed passphrase, or None if neither option is given."""
    if path:
        return read_secret_file(path)
    if not should_prompt:
        return None
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=should_confirm, err=True))
