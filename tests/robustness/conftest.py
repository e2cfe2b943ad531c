"""Robustness tests: each runs `lightanomaly scan` with both stages under one adverse condition.

Set FIELD_MODEL to a model's name or directory to test another model.
"""

import json
import os
import shutil

import pytest

from tests.robustness.variants import VariantWriter


@pytest.fixture
def footage_directory(shared):
    return shared / "footage"


@pytest.fixture
def variant_writer(tmp_path, require):
    require(shutil.which("ffmpeg"), "ffmpeg")
    return VariantWriter(tmp_path)


@pytest.fixture
def scan_clips(cli, verifier_weights):
    """Return a function that scans clips in one process, and return the events of each by path."""

    def run_scan(clips, *options):
        model = ["--model", name] if (name := os.environ.get("FIELD_MODEL")) else []
        process = cli("scan", *clips, "--json", "--workers", 1, *model, *options)
        assert process.returncode == 0, process.stdout + process.stderr
        events = {line["path"]: line["events"] for line in map(json.loads, process.stdout.splitlines())}
        return {clip: events[str(clip)] for clip in clips}

    return run_scan
