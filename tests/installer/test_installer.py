"""Tests the set-up script and the packaging. CI also runs the real set-up and smoke-tests the real wheel."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

INSTALLER_DIRECTORY = Path(__file__).resolve().parents[2] / "installer"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Debian's tools")


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(INSTALLER_DIRECTORY)
    return importlib.import_module


def test_demo_opens_on_first_launch_and_arguments_are_forwarded(import_script, monkeypatch):
    run, forwarded_calls = import_script("run"), []
    monkeypatch.setattr(run, "VENV_PYTHON", Path(sys.executable))
    monkeypatch.setattr(run, "install_packages", lambda for_tests: None)
    monkeypatch.setattr(run, "install_weights", lambda: None)
    monkeypatch.setattr(run.system_packages, "install_packages", lambda packages: None)
    monkeypatch.setattr(run, "execute_module", lambda module, arguments: forwarded_calls.append(arguments))
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    for display, arguments in [("", []), (":1", ["scan", "a b.mp4"]), (":1", []), (":1", []), ("", [])]:
        monkeypatch.setenv("DISPLAY", display)
        run.main(arguments)
    assert forwarded_calls == [["--demo"], ["scan", "a b.mp4"], ["--demo"], [], ["--demo"]]


def test_application_starts_when_the_weights_cannot_be_downloaded(
    import_script, monkeypatch, tmp_path, capfd
):
    run, forwarded_calls = import_script("run"), []
    monkeypatch.setattr(run, "VENV_PYTHON", Path(sys.executable))
    monkeypatch.setattr(run, "install_packages", lambda for_tests: None)
    monkeypatch.setattr(run, "execute_module", lambda module, arguments: forwarded_calls.append(arguments))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("HF_HUB_CACHE", "LIGHTANOMALY_MODEL_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    run.main(["scan", "a.mp4"])
    captured_output = capfd.readouterr()
    assert forwarded_calls == [["scan", "a.mp4"]] and captured_output.out == ""
    assert (
        "cannot be downloaded" in captured_output.err
        and "Continuing without the verifier" in captured_output.err
    )


@pytest.mark.parametrize(
    ("user", "answer", "starts"),
    [(0, None, "env"), (1000, "\n", "sudo"), (1000, "n\n", None), (1000, "", None), (1000, None, None)],
)
def test_system_packages_install_as_root_or_after_sudo_confirmation(
    import_script, monkeypatch, capfd, user, answer, starts
):
    packages, commands = import_script("system_packages"), []
    monkeypatch.setattr(os, "geteuid", lambda: user)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(
        sys, "stdin", SimpleNamespace(isatty=lambda: answer is not None, readline=lambda: answer)
    )
    monkeypatch.setattr(subprocess, "run", lambda c, **_: commands.append(c) or SimpleNamespace(returncode=0))
    packages.install_packages(["libegl1"])
    captured_output = capfd.readouterr()
    assert captured_output.out == ""
    if starts:
        assert (commands[-1][0], commands[-1][-1]) == (starts, "libegl1")
    else:
        assert commands == []
        assert "sudo apt-get install libegl1" in captured_output.err


def build_package(target, output_directory):
    """Build `target` from a stub directory with the layout of PyInstaller's output."""
    (output_directory / "lightanomaly/_internal").mkdir(parents=True)
    for name in ("lightanomaly", "lightanomaly-window", "_internal/library"):
        (output_directory / "lightanomaly" / name).write_text("content")
    subprocess.run(
        [sys.executable, INSTALLER_DIRECTORY / "build.py", target, "--out", output_directory], check=True
    )


def test_debian_package_installs_only_under_opt_and_usr(tmp_path, require):
    require(shutil.which("dpkg-deb"), "dpkg")
    build_package("debian", tmp_path)
    (package,) = tmp_path.glob("*.deb")
    listing = subprocess.check_output(["dpkg-deb", "--contents", package], text=True)
    for expected in (
        "bin/lightanomaly -> /opt",
        "lightanomaly.desktop",
        "lightanomaly.svg",
        "monitor@.service",
    ):
        assert expected in listing
    assert {line.split()[5].split("/")[1] for line in listing.splitlines()} == {"", "opt", "usr"}
    assert "libxcb-cursor0" in subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)


def test_windows_installer_compiles(tmp_path, require):
    require(shutil.which("makensis"), "NSIS")
    build_package("windows", tmp_path)
    (installer,) = tmp_path.glob("*-setup.exe")
    assert installer.read_bytes().startswith(b"MZ")
