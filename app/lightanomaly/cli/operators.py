"""The `lightanomaly operators` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from lightanomaly.cli import operator_options as options
from lightanomaly.utils.errors import UsageError


def command(
    action: Annotated[
        Literal["list", "add", "change", "remove"], typer.Argument(metavar="list|add|change|remove")
    ],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The operator to add, change or remove.")] = "",
    role: Annotated[
        Literal["guard", "supervisor"] | None,
        typer.Option(help="By default the first operator is a supervisor, and later ones are guards."),
    ] = None,
    new_pin_path: Annotated[
        Path | None,
        typer.Option("--new-pin-file", metavar="FILE", help="Read NAME's new PIN or password from FILE."),
    ] = None,
    operator_name: options.OperatorOption = None,
    pin_path: options.PinFileOption = None,
) -> None:
    """List or edit this machine's operators. `change` without --role sets a new PIN or password.

    Once there is an operator, only a supervisor can delete, disarm, or change settings and models.
    """
    from lightanomaly.access import administration
    from lightanomaly.access.permissions import Permission

    if (action == "list") == bool(name):
        raise UsageError("Use `operators list`, or add, change or remove with a NAME")
    if action == "list":
        accounts = options.open_session(None, None).accounts.list_accounts()
        print("\n".join(f"{item.role:10}  {item.name}" for item in accounts) or "There are no operators.")
        return
    access = options.open_session(operator_name, pin_path, Permission.MANAGE_OPERATORS)

    def read_new_password() -> str:
        return options.read_password(new_pin_path, f"New PIN or password of {name}", should_confirm=True)

    if action == "add":
        role = role or ("guard" if access.accounts.has_accounts else "supervisor")
        print(
            f"Added {administration.add_operator(access, name, role, read_new_password()).name} as a {role}."
        )
    elif action == "change":
        password = read_new_password() if new_pin_path or not role else None
        administration.change_operator(access, name, role, password)
        print(f"Changed {name}.")
    else:
        administration.remove_operator(access, name)
        print(f"Removed {name}.")
