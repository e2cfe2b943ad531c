"""Archives the state files that a released commit writes, for tests/test_released_state.py.

Usage: python -m tools.release_state COMMIT...

It needs git, ffmpeg and mediamtx. The only footage is the synthetic demo. The archives omit `.tflite` files:
those are the commit's own, and the tests read them from the git history.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

OUTPUT_DIRECTORY = Path("tests/data/released_state")
STATE_DIRECTORY = Path("/tmp/lightanomaly-state")
"""The review database stores absolute paths, so the state is written under a fixed, neutral one."""
ARCHIVED_SUFFIXES = (".toml", ".json", ".sqlite3", ".npz", ".mp4")


def archive_state(commit: str) -> None:
    """Run write_state.py against an export of `commit`, and write `OUTPUT_DIRECTORY/COMMIT.zip`."""
    STATE_DIRECTORY.mkdir()
    try:
        with tempfile.TemporaryDirectory() as checkout:
            export = subprocess.run(["git", "archive", commit], stdout=subprocess.PIPE, check=True).stdout
            subprocess.run(["tar", "-x", "-C", checkout], input=export, check=True)
            environment = os.environ | {"PYTHONPATH": os.pathsep.join([f"{checkout}/app", checkout])}
            script = Path(__file__).resolve().with_name("write_state.py")
            subprocess.run([sys.executable, script, STATE_DIRECTORY], env=environment, check=True)
        OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with ZipFile(OUTPUT_DIRECTORY / f"{commit}.zip", "w", ZIP_DEFLATED) as archive:
            for path in sorted(STATE_DIRECTORY.rglob("*")):
                if path.suffix in ARCHIVED_SUFFIXES:
                    archive.write(path, path.relative_to(STATE_DIRECTORY))
    finally:
        shutil.rmtree(STATE_DIRECTORY)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commits", nargs="+")
    for commit in parser.parse_args().commits:
        archive_state(commit)
