"""The options with which a command identifies its operator, and the session that they open."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lightanomaly.cli.passphrase_options import read_secret_file
from lightanomaly.utils.errors import UsageError, UserError

if TYPE_CHECKING:
    from lightanomaly.access.control import AccessControl
    from lightanomaly.access.permissions import Permission
    from lightanomaly.settings.schema import Settings

OperatorOption = Annotated[
    str | None,
    typer.Option("--operator", metavar="NAME", help="Sign in as this operator. Asks for the PIN."),
]
PinFileOption = Annotated[
    Path | None,
    typer.Option("--pin-file", metavar="FILE", help="Read the operator's PIN or password from FILE."),
]


def read_password(path: Path | None, prompt: str, should_confirm: bool = False) -> str:
    """Return the first line of `path`, or else a typed password."""
    if path:
        return read_secret_file(path)
    return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=should_confirm, err=True))


def open_session(
    operator_name: str | None, pin_path: Path | None, permission: "Permission | None" = None
) -> "AccessControl":
    """Return this command's session, signed in as `operator_name` if that is given.

    Raises:
        UserError: The sign-in fails, or the user lacks `permission`.
    """
    from lightanomaly.access.control import AccessControl
    from lightanomaly.access.permissions import PermissionDeniedError
    from lightanomaly.settings import paths

    if pin_path and not operator_name:
        raise UsageError("--pin-file needs --operator")
    access = AccessControl(
        paths.get_data_directory(), _write_log, lambda: read_settings_or_defaults().operator
    )
    if operator_name:
        if not access.accounts.has_accounts:
            raise UsageError("There are no operators: leave out --operator, or run `lightanomaly operators`")
        password = read_password(pin_path, f"PIN or password of {operator_name}")
        access.start_session(access.authenticate_operator(operator_name, password), should_log=False)
    try:
        if permission:
            access.require_permission(permission)
    except PermissionDeniedError as error:
        raise UserError(f"{error}: give a supervisor's name with --operator") from None
    return access


def _write_log(actor: str, action: str, subject: str, detail: str) -> None:
    from contextlib import closing

    from lightanomaly.incidents.store import IncidentStore

    try:
        with closing(IncidentStore()) as store:
            store.log_action(actor, action, subject, detail)
    except UserError as error:
        print(f"lightanomaly: the audit log was not written: {error}", file=sys.stderr)


def read_settings_or_defaults() -> "Settings":
    """Return the saved settings, or the defaults if the file is invalid, for the operator and site names."""
    from lightanomaly.settings.schema import Settings
    from lightanomaly.settings.store import SettingsError, SettingsStore

    try:
        return SettingsStore().current
    except SettingsError:
        return Settings()
