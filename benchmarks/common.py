"""Shared by the benchmarks: the result table, process measurements and cached input files."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import psutil
from rich.console import Console
from rich.table import Table

FOOTAGE_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "footage"
CACHE_DIRECTORY = Path(
    os.environ.get("LIGHTANOMALY_BENCHMARKS") or platformdirs.user_cache_path("lightanomaly-benchmarks")
)
LIGHTANOMALY_COMMAND = (sys.executable, "-m", "lightanomaly")


@dataclass(frozen=True)
class ResultRow:
    """One row of the result table, as formatted text."""

    description: str
    measured: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""


def print_table(rows: Sequence[ResultRow], title: str = "") -> None:
    """Print `rows`, followed by the core count and the load average."""
    table = Table("what", "measured", "baseline", "ratio", "target", title=title or None)
    for row in rows:
        table.add_row(row.description, row.measured, row.baseline, row.ratio, row.target)
    Console(width=None if sys.stdout.isatty() else 160, markup=False).print(table)
    print(f"{psutil.cpu_count()} cores; load over the last minute {psutil.getloadavg()[0]:.1f}")


@dataclass(frozen=True)
class ProcessMeasurement:
    """The resource use and standard output of one process run."""

    wall_s: float
    cpu_s: float
    """Of the process and its children."""
    peak_mb: float
    """The peak resident memory of the largest of those processes."""
    output: str


def run_process(*command: object, repeat_count: int = 1) -> ProcessMeasurement:
    """Return the median of `repeat_count` runs of `command`, by wall time. Needs Linux or macOS."""
    runs = [_run_once([str(argument) for argument in command]) for _ in range(repeat_count)]
    median_wall_s = statistics.median_low(run.wall_s for run in runs)
    return next(run for run in runs if run.wall_s == median_wall_s)


def _run_once(command: list[str]) -> ProcessMeasurement:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start_time = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return ProcessMeasurement(wall_s, usage.ru_utime + usage.ru_stime, peak_mb, output.read())


def run_ffmpeg(*arguments: object) -> None:
    """Run ffmpeg, overwriting its output and printing only errors."""
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True)


def get_cached_path(name: str, write_file: Callable[[Path], object]) -> Path:
    """Return the path of `name` in the cache directory, calling `write_file` to create it if it is absent."""
    path = CACHE_DIRECTORY / name
    if not path.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        print(f"Making {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as directory:
            write_file(Path(directory, name))
            Path(directory, name).rename(path)
    return path


def get_footage_path(relative_path: str) -> Path:
    """Return a path in the shared footage, or exit if it does not exist."""
    if not (FOOTAGE_DIRECTORY / relative_path).exists():
        sys.exit(f"This benchmark needs {FOOTAGE_DIRECTORY / relative_path}")
    return FOOTAGE_DIRECTORY / relative_path
