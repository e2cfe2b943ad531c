"""Executes incident commands for a process that runs no engine, such as the command line."""

from lightanomaly.live.api.commands import Command
from lightanomaly.live.command_spool import execute_commands, send_spooled_commands
from lightanomaly.live.instance_lock import EngineBusyError, InstanceLock
from lightanomaly.settings import paths
from lightanomaly.settings.recovering_store import RecoveringSettingsStore


def send_external_commands(commands: list[Command]) -> list[str]:
    """Pass `commands` to `Engine.send_command` of the running engine, or else of one without sources.

    Returns:
        The error message of each rejected command.
    """
    try:
        with InstanceLock(paths.get_data_directory()).hold_briefly():
            from lightanomaly.live.engine import Engine

            engine = Engine(RecoveringSettingsStore(), should_open_saved_cameras=False)
            with engine.open_for_commands():
                return execute_commands(commands, engine.send_command)
    except EngineBusyError:
        return send_spooled_commands(commands)
