"""Registers the application to start at login, on Linux, macOS and Windows."""

import contextlib
import os
import plistlib
import re
import subprocess
import sys
from pathlib import Path, PureWindowsPath

from lightanomaly.settings.paths import get_home_override
from lightanomaly.utils.atomic_write import write_atomically

_APP_NAME = "LightAnomaly"
_WINDOWED_PROGRAMS = {"python.exe": "pythonw.exe", "lightanomaly.exe": "lightanomaly-window.exe"}


def set_start_at_login(is_enabled: bool) -> None:
    """Create or remove the autostart entry. Raises OSError.

    An entry is removed only if it starts this installation with this state directory.
    """
    command = [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-m", "lightanomaly"]
    home = get_home_override()
    if sys.platform == "win32":
        # A Run entry cannot set environment variables, and a console program would open a console.
        program = PureWindowsPath(sys.executable)
        command[0] = str(program.with_name(_WINDOWED_PROGRAMS.get(program.name.lower(), program.name)))
        command += ["--home", str(home.resolve())] if home else []
        _update_registry_entry(is_enabled, subprocess.list2cmdline(command))
        return
    if home:
        command = ["/usr/bin/env", f"LIGHTANOMALY_HOME={home.resolve()}", *command]
    path, content = (
        _build_launch_agent(command) if sys.platform == "darwin" else _build_desktop_entry(command)
    )
    is_installed = path.is_file() and path.read_bytes() == content
    if is_enabled and not is_installed:
        write_atomically(path, content)
    elif is_installed and not is_enabled:
        path.unlink()


def _build_desktop_entry(command: list[str]) -> tuple[Path, bytes]:
    """Return the path and content of an XDG autostart entry for `command`."""
    directory = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "autostart"
    # The desktop entry format escapes twice: inside quotes, and then as a string.
    quoted_arguments = ('"' + re.sub(r'(["`$\\])', r"\\\1", argument) + '"' for argument in command)
    command_line = " ".join(quoted_arguments).replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n")
    text = f"[Desktop Entry]\nType=Application\nName={_APP_NAME}\nExec={command_line}\n"
    return directory / "lightanomaly.desktop", text.encode()


def _build_launch_agent(command: list[str]) -> tuple[Path, bytes]:
    """Return the path and content of a macOS launch agent for `command`."""
    launch_agent_plist = {"Label": "lightanomaly", "ProgramArguments": command, "RunAtLoad": True}
    return Path.home() / "Library/LaunchAgents/lightanomaly.plist", plistlib.dumps(launch_agent_plist)


def _update_registry_entry(is_enabled: bool, command_line: str) -> None:
    if sys.platform == "win32":
        import winreg

        with winreg.CreateKey(
            winreg.HKEY_CURRENT_USER, r"Software\Microsoft\Windows\CurrentVersion\Run"
        ) as key:
            if is_enabled:
                winreg.SetValueEx(key, _APP_NAME, 0, winreg.REG_SZ, command_line)
                return
            with contextlib.suppress(FileNotFoundError):
                if winreg.QueryValueEx(key, _APP_NAME)[0] == command_line:
                    winreg.DeleteValue(key, _APP_NAME)
