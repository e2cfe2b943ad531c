#!/usr/bin/env python3
"""Builds the PyInstaller directory, and from it a Debian package or a Windows installer."""

import argparse
import os
import platform
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from system_packages import QT_LIBRARIES, SOUND_PACKAGE

INSTALLER_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY_DIRECTORY = INSTALLER_DIRECTORY.parent
VERSION = runpy.run_path(str(REPOSITORY_DIRECTORY / "app/lightanomaly/__init__.py"))["__version__"]
PROGRAMS = ("lightanomaly", "lightanomaly-window")
DEBIAN_FILES = {
    "installer/debian/postinst": "DEBIAN/postinst",
    "installer/debian/prerm": "DEBIAN/prerm",
    "installer/debian/lightanomaly.desktop": "usr/share/applications/lightanomaly.desktop",
    "installer/debian/lightanomaly-monitor@.service": "usr/lib/systemd/system/lightanomaly-monitor@.service",
    "resources/icons/app.svg": "usr/share/icons/hicolor/scalable/apps/lightanomaly.svg",
    "resources/icons/app.png": "usr/share/icons/hicolor/256x256/apps/lightanomaly.png",
    "LICENSE": "usr/share/doc/lightanomaly/copyright",
    "docs/reference/third-party.md": "usr/share/doc/lightanomaly/third-party.md",
}
CONTROL_TEMPLATE = """\
Package: lightanomaly
Version: {version}
Architecture: {architecture}
Maintainer: The LightAnomaly authors <root@localhost>
Installed-Size: {size_kb}
Depends: libc6 (>= {libc}), libstdc++6, {libraries}, ffmpeg | gstreamer1.0-plugins-base-apps | {sound}
Recommends: pulseaudio-utils
Section: video
Priority: optional
Description: watches cameras for falls, violence and suspicious behaviour
 Raises audible and visual alarms from cameras and recordings, and retrains
 on local footage. It works offline, on an ordinary CPU.
"""


def run_command(*command):
    """Run `command`, and exit if it is not installed or fails."""
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is not installed")
    if status := subprocess.run(command).returncode:
        sys.exit(status)


def build_directory(output_directory, use_fast_compression):
    """Run PyInstaller, which writes `output_directory`/lightanomaly."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        options = ["--noconfirm", "--distpath", output_directory, "--workpath", temporary_directory]
        run_command(sys.executable, "-m", "PyInstaller", *options, INSTALLER_DIRECTORY / "lightanomaly.spec")


def build_debian(output_directory, use_fast_compression):
    """Package the PyInstaller directory as a `.deb` file."""
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
        tree = Path(temporary_directory)
        shutil.copytree(
            get_built_directory(output_directory),
            tree / "opt/lightanomaly",
            symlinks=True,
            copy_function=os.link,
        )
        for source, target in DEBIAN_FILES.items():
            (tree / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY_DIRECTORY / source, tree / target)
        (tree / "usr/bin").mkdir()
        for program in PROGRAMS:
            (tree / "usr/bin" / program).symlink_to(f"/opt/lightanomaly/{program}")
        control = CONTROL_TEMPLATE.format(
            version=VERSION,
            architecture=architecture,
            size_kb=sum(path.lstat().st_size for path in tree.rglob("*")) // 1024,
            libc=platform.libc_ver()[1],
            libraries=", ".join(QT_LIBRARIES.values()),
            sound=SOUND_PACKAGE,
        )
        (tree / "DEBIAN/control").write_text(control)
        run_command("chmod", "-R", "u=rwX,go=rX", tree)
        compression = ["-Zzstd", "-z1"] if use_fast_compression else ["-Zxz"]
        package = output_directory / f"lightanomaly_{VERSION}_{architecture}.deb"
        run_command("dpkg-deb", "--root-owner-group", *compression, "--build", tree, package)


def build_windows(output_directory, use_fast_compression):
    """Package the PyInstaller directory as an NSIS installer."""
    output = output_directory / f"lightanomaly-{VERSION}-setup.exe"
    definitions = {
        "VERSION": VERSION,
        "FOLDER": get_built_directory(output_directory) / "*",
        "OUTPUT": output,
    }
    options = [f"-D{name}={value}" for name, value in definitions.items()]
    compression = ["-XSetCompressor /FINAL zlib"] if use_fast_compression else []
    run_command("makensis", "-V2", *compression, *options, INSTALLER_DIRECTORY / "windows.nsi")


def get_built_directory(output_directory):
    """Return the PyInstaller directory, or exit if it has not been built."""
    if not (output_directory / "lightanomaly").is_dir():
        sys.exit(f"{output_directory / 'lightanomaly'} is missing: build the target 'folder' first")
    return output_directory / "lightanomaly"


if __name__ == "__main__":
    targets = {"folder": build_directory, "debian": build_debian, "windows": build_windows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=targets)
    parser.add_argument("--out", type=Path, default=REPOSITORY_DIRECTORY / "dist", help="output directory")
    parser.add_argument("--quick", action="store_true", help="use fast, weaker compression")
    arguments = parser.parse_args()
    for target in arguments.targets:
        targets[target](arguments.out.resolve(), arguments.quick)
