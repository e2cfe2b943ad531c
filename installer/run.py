#!/usr/bin/env python3
"""Installs any missing dependencies, then runs LightAnomaly. It uses only the standard library.

python3 installer/run.py                the window, on the demo the first time
python3 installer/run.py ARGS           lightanomaly ARGS
python3 installer/run.py --test [ARGS]  the tests, with ARGS for pytest
"""

import sys

# Check the version before any import that an older Python would fail on.
if not (3, 11) <= sys.version_info[:2] <= (3, 13):
    sys.exit("LightAnomaly needs Python 3.11, 3.12 or 3.13, and this is " + sys.version.split()[0] + ".")

import hashlib
import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import system_packages
from system_packages import print_status

REPOSITORY_DIRECTORY = Path(__file__).resolve().parent.parent
VENV_DIRECTORY = REPOSITORY_DIRECTORY / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS_FILE = "constraints.txt"
HEADLESS_ARGUMENTS = ("scan", "monitor", "train", "evaluate", "setup", "--help", "-h", "--version")


def has_display():
    """Return whether a window can be shown."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def create_venv():
    """Create the virtual environment, unless it exists and its pip works."""
    if (
        VENV_PYTHON.exists()
        and subprocess.run([VENV_PYTHON, "-m", "pip", "-V"], capture_output=True).returncode == 0
    ):
        return
    if not importlib.util.find_spec("ensurepip"):
        system_packages.install_packages(["python3." + str(sys.version_info.minor) + "-venv"])
    if subprocess.run(
        [sys.executable, "-m", "venv", "--clear", VENV_DIRECTORY], stdout=sys.stderr
    ).returncode:
        sys.exit("Could not make a Python environment in " + str(VENV_DIRECTORY) + ": see the lines above.")


def install_packages(for_tests):
    """Install the pinned packages, unless neither the dependencies nor the checkout's path have changed."""
    requirements = b"".join(
        (REPOSITORY_DIRECTORY / name).read_bytes() for name in ("pyproject.toml", CONSTRAINTS_FILE)
    )
    expected_digest = hashlib.sha256(os.fsencode(REPOSITORY_DIRECTORY) + requirements).hexdigest()
    runtime_marker, with_tests = VENV_DIRECTORY / "installed", VENV_DIRECTORY / "installed-for-tests"
    marker_path = with_tests if for_tests else runtime_marker
    if VENV_PYTHON.exists() and marker_path.exists() and marker_path.read_text() == expected_digest:
        return
    print_status("Installing Python packages into .venv. The first time, this takes a few minutes and 3 GB.")
    create_venv()
    project = ".[test]" if for_tests else "."
    command = [VENV_PYTHON, "-m", "pip", "install", "--constraint", CONSTRAINTS_FILE, "--editable", project]
    if subprocess.run(command, cwd=REPOSITORY_DIRECTORY, stdout=sys.stderr).returncode:
        sys.exit("pip could not install the packages: see the lines above. Run this command again to resume.")
    runtime_marker.write_text(expected_digest)
    marker_path.write_text(expected_digest)


def install_weights():
    """Run `lightanomaly setup`. A failure is not fatal: the application runs without the verifier."""
    command = [VENV_PYTHON, "-m", "lightanomaly", "setup"]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
        print_status("Continuing without the verifier. The next start tries the download again.")


def is_first_window():
    """Return True on the first call for a state directory, and record that call."""
    code = "from lightanomaly.settings.paths import get_config_directory as get; print(get())"
    directory = subprocess.check_output([VENV_PYTHON, "-X", "utf8", "-c", code], encoding="utf-8")
    marker = Path(directory.rstrip("\n")) / "demo-shown"
    if marker.exists():
        return False
    marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.touch()
    return True


def execute_module(module, arguments):
    """Replace this process with `python -m module` in the virtual environment."""
    command = [str(VENV_PYTHON), "-m", module, *arguments]
    os.environ["PATH"] = str(VENV_PYTHON.parent) + os.pathsep + os.environ.get("PATH", "")
    if os.name == "nt":
        sys.exit(subprocess.run(command).returncode)
    os.execv(VENV_PYTHON, command)  # Signals must reach the application itself.


def main(arguments):
    """Install what `arguments` need, then run the application or the tests."""
    first = arguments[0] if arguments else None
    if first == "--test":
        no_ffmpeg = sys.platform == "linux" and not shutil.which("ffmpeg")
        system_packages.install_packages(
            system_packages.list_missing_gui_packages() + (["ffmpeg"] if no_ffmpeg else [])
        )
        install_packages(for_tests=True)
        install_weights()
        os.chdir(REPOSITORY_DIRECTORY)
        execute_module("pytest", ["--numprocesses=auto", "--maxprocesses=4", *arguments[1:]])
    if first not in HEADLESS_ARGUMENTS:
        system_packages.install_packages(system_packages.list_missing_gui_packages())
    install_packages(for_tests=False)
    if first != "setup":
        install_weights()
    if not arguments and (not has_display() or is_first_window()):
        arguments = ["--demo"]
    execute_module("lightanomaly", arguments)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
