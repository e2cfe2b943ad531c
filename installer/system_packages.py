"""Installs the Debian and Ubuntu packages that the window needs. It uses only the standard library."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

# Load the module by path, since the package is not installed yet.
_QT_MODULE = runpy.run_path(str(Path(__file__).resolve().parents[1] / "app/lightanomaly/cli/qt_libraries.py"))
QT_LIBRARIES: dict[str, str] = _QT_MODULE["QT_LIBRARIES"]
SOUND_PACKAGE = "alsa-utils"
_SOUND_PLAYERS = ("gst-play-1.0", "ffplay", "aplay")


def print_status(message: str) -> None:
    """Print to standard error, because the application's standard output may be JSON."""
    print(message, file=sys.stderr, flush=True)


def list_missing_gui_packages() -> list[str]:
    """Return the Debian packages that Qt and sound playback need and that are not installed."""
    if sys.platform != "linux":
        return []
    missing_packages: list[str] = _QT_MODULE["list_missing_packages"]()
    return missing_packages if any(map(shutil.which, _SOUND_PLAYERS)) else [*missing_packages, SOUND_PACKAGE]


def install_packages(packages: list[str]) -> None:
    """Install with apt as root, or through sudo after confirmation. Otherwise print the command."""
    if not packages:
        return
    names = " ".join(packages)
    if not shutil.which("apt-get"):
        print_status(f"Please install your system's equivalents of these Debian packages: {names}")
        return
    as_root = os.geteuid() == 0
    if as_root or _confirm_sudo(names):
        print_status(f"Installing system packages: {names}")
        apt = [*([] if as_root else ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]
        # Ignore a failed update: one unreachable repository fails it, and the others may have the packages.
        subprocess.run([*apt, "update"], stdout=sys.stderr)
        command = [*apt, "install", "-y", "--no-install-recommends", *packages]
        if subprocess.run(command, stdout=sys.stderr).returncode == 0:
            return
    print_status(f"System packages are missing. To install them: sudo apt-get install {names}")


def _confirm_sudo(names: str) -> bool:
    if not (shutil.which("sudo") and sys.stdin.isatty()):
        return False
    print_status(f"These system packages are missing: {names}\nInstall them with sudo? [Y/n]")
    answer = sys.stdin.readline()
    return bool(answer) and answer.strip().lower() in ("", "y", "yes")
