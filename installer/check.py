#!/usr/bin/env python3
"""Smoke-tests an installed LightAnomaly outside the checkout: its commands, shards, window and retraining.

    python installer/check.py /path/to/lightanomaly

Run this from an environment with the `test` extra, which generates the synthetic footage.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from lightanomaly.cli import COMMANDS
from lightanomaly.live.source_manager import MAX_IN_PROCESS_CAMERAS
from tests.support.receivers import HttpReceiver
from tests.support.rtsp import find_free_port, wait_until
from tests.support.scenes import DEMO_PATH, get_labeled_dataset


def exit_unless(condition, message):
    """Exit with `message` if `condition` is false."""
    if not condition:
        sys.exit(f"FAILED: {message}")


def run_command(command, *arguments, expected_status=0):
    """Run `command`, require `expected_status` and no traceback, and return its standard output."""
    result = subprocess.run([*command, *arguments], capture_output=True, encoding="utf-8", timeout=900)
    exit_unless(
        result.returncode == expected_status and "Traceback" not in result.stderr,
        f"{arguments} exited with {result.returncode}:\n{result.stderr[-3000:]}",
    )
    return result.stdout


def run_json_command(command, *arguments, expected_status=0):
    """Run `command` with `--json`, and return the parsed output lines."""
    output = run_command(command, *arguments, "--json", expected_status=expected_status)
    return [json.loads(line) for line in output.splitlines()]


def check_commands(command):
    """Check that each command is included, and that reports and encrypted backups find their libraries."""
    for name in COMMANDS:
        exit_unless(name in run_command(command, name, "--help"), f"{name} has no help")
    run_command(command, "report", "report.pdf")
    exit_unless(Path("report.pdf").read_bytes().startswith(b"%PDF"), "the report is not a PDF")
    settings = Path("home/settings.toml")
    settings.write_text('[[cameras]]\nname = "check"\nsource = "rtsp://user:secret@127.0.0.1:9/"\n')
    Path("passphrase").write_text("a passphrase for the check")
    output = run_command(command, "backup", "backup.zip", "--passphrase-file", "passphrase")
    exit_unless("no password" not in output, f"the backup lacks the password: {output}")
    settings.unlink()


def check_shards(command):
    """Check that a shard process starts: its camera, like the others, must report a refused connection."""
    port = find_free_port()
    urls = [f"rtsp://127.0.0.1:{port}/{index}" for index in range(MAX_IN_PROCESS_CAMERAS + 1)]
    lines = run_json_command(command, "monitor", *urls, "--duration", "15", expected_status=1)
    cameras = {line["camera"] for line in lines if "unreachable" in (line.get("cause") or "")}
    exit_unless(len(cameras) == len(urls), f"{len(cameras)} of {len(urls)} cameras were tried: {lines}")


def check_scan(command):
    """Check that the verifier installs, and that it confirms one fall in each of two copies of the demo."""
    run_json_command(command, "setup")
    shutil.copy(DEMO_PATH, "one.mp4")
    shutil.copy(DEMO_PATH, "two.mp4")
    for result in run_json_command(command, "scan", "one.mp4", "two.mp4"):
        exit_unless([event["kind"] for event in result["events"]] == ["fall"], f"the demo gave {result}")
        exit_unless(result["verified"], f"the verifier did not run: {result}")


def check_window(command):
    """Check that the window runs the engine: an unreachable camera must cause an Apprise notification."""
    with HttpReceiver() as receiver, tempfile.TemporaryFile("w+") as errors:
        settings = Path("home/settings.toml")
        settings.write_text(
            f'[[notifications.destinations]]\nname = "check"\nkind = "apprise"\n'
            f'url = "json://127.0.0.1:{receiver.port}/"\n'
        )
        unreachable_url = f"rtsp://127.0.0.1:{find_free_port()}/absent"
        window = subprocess.Popen([*command, "--demo", unreachable_url], stderr=errors)
        try:
            wait_until(lambda: window.poll() is not None or receiver.requests, 120, "a notification")
            if window.poll() is None and os.environ.get("DISPLAY") and shutil.which("xdotool"):
                search = ["xdotool", "search", "--sync", "--onlyvisible", "--name", "LightAnomaly"]
                subprocess.run(search, check=True, capture_output=True, timeout=60)
            time.sleep(8)  # Until the fall in the demo has played.
            is_running = window.poll() is None
        finally:
            window.terminate()
            status = window.wait(60)
        errors.seek(0)
        error_output = errors.read()
        exit_unless(
            is_running and "Traceback" not in error_output,
            f"the window did not keep running:\n{error_output}",
        )
        exit_unless(status == 0 or os.name == "nt", f"the window exited with {status}:\n{error_output}")
        settings.unlink()


def check_retraining(command):
    """Check that both architectures train, and that the resulting bundles scan a video."""
    shutil.copytree(get_labeled_dataset(), "footage")
    for name, options in (("adapted", ()), ("paper", ("--arch", "lightanomalynet", "--epochs", "15"))):
        run_json_command(command, "train", "footage", "--out", name, *options)
        (result,) = run_json_command(command, "scan", "one.mp4", "--model", name)
        exit_unless(result["status"] == "ok" and result["peak"], f"the {name} model gave {result}")


if __name__ == "__main__":
    exit_unless(len(sys.argv) == 2, __doc__)
    program = [str(Path(shutil.which(sys.argv[1]) or sys.argv[1]).absolute())]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        Path("home").mkdir()
        os.environ["LIGHTANOMALY_HOME"] = str(Path("home").absolute())
        os.environ.pop("PYTHONPATH", None)
        for check in (check_scan, check_commands, check_shards, check_window, check_retraining):
            check(program)
            print(f"{check.__name__.removeprefix('check_')}: works", flush=True)
        os.chdir(Path(folder).parent)
