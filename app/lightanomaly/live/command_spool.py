"""Carries incident commands from other processes to the engine, as files in the state directory.

The directory's permissions decide who may send one, so no port is opened.
"""

import contextlib
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from lightanomaly.live.api.commands import Command, IncidentCommand
from lightanomaly.settings import paths
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError

SPOOL_DIRECTORY_NAME = "requests"
_REPLY_TIMEOUT_S = 20.0
_MAX_REQUEST_AGE_S = 60.0
"""An older file was left by a process that was killed, and is discarded."""


def send_spooled_commands(commands: list[Command]) -> list[str]:
    """Have the running engine execute `commands`, and return the error message of each rejected one.

    Raises:
        UserError: The request cannot be written, or the engine does not reply.
    """
    request_path = _get_spool_directory() / f"{time.time_ns()}-{uuid.uuid4().hex}.request"
    reply_path = request_path.with_suffix(".reply")
    try:
        write_atomically(request_path, TypeAdapter(list[Command]).dump_json(commands))
        deadline = time.monotonic() + _REPLY_TIMEOUT_S + len(commands) / 10
        while not reply_path.exists():
            if time.monotonic() > deadline:
                raise UserError("The running LightAnomaly did not reply: check the incident, and try again")
            time.sleep(0.05)
        return TypeAdapter(list[str]).validate_json(reply_path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot send a command through {request_path.parent}: {error.strerror}") from None
    finally:
        for path in (request_path, reply_path):
            with contextlib.suppress(OSError):
                path.unlink()


def serve_spooled_commands(send_command: Callable[[Command], None]) -> None:
    """Execute the waiting requests in order, and write their replies."""
    for path in sorted(_get_spool_directory().glob("[!.]*")):
        with contextlib.suppress(OSError):
            if abs(time.time() - path.stat().st_mtime) > _MAX_REQUEST_AGE_S:
                path.unlink()
            elif path.suffix == ".request":
                request = path.read_bytes()
                path.unlink()
                try:
                    commands = TypeAdapter(list[Command]).validate_json(request)
                    error_messages = execute_commands(commands, send_command)
                except ValidationError:
                    error_messages = ["The running LightAnomaly does not support this command"]
                write_atomically(path.with_suffix(".reply"), TypeAdapter(list[str]).dump_json(error_messages))


def execute_commands(commands: list[Command], send_command: Callable[[Command], None]) -> list[str]:
    """Execute each incident command, and return the error message of each rejected one."""
    error_messages = []
    for command in commands:
        try:
            if not isinstance(command, IncidentCommand):
                raise UserError(f"The command {command.do} cannot be sent from another process")
            send_command(command)
        except UserError as error:
            error_messages.append(str(error))
    return error_messages


def _get_spool_directory() -> Path:
    return paths.get_data_directory() / SPOOL_DIRECTORY_NAME
