"""`scan --cluster` against a real Dask scheduler and workers on loopback."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.media import corrupt_file, needs_ffmpeg, write_numbered_video  # noqa: F401
from tests.support.rtsp import find_free_port

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")


@pytest.fixture
def cluster(tmp_path):
    """The address, and the processes of the scheduler and its two workers."""
    from distributed import Client

    address = f"tcp://127.0.0.1:{find_free_port()}"
    (tmp_path / "elsewhere").mkdir()

    def start_dask(*arguments):
        dashboard_options = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *arguments, *dashboard_options]
        return subprocess.Popen(command, cwd=tmp_path / "elsewhere", stderr=subprocess.DEVNULL)

    processes = [start_dask("scheduler", "--host", address)]
    processes += [
        start_dask("worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny") for _ in "ab"
    ]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_cluster_output_matches_local_scan_when_a_worker_is_killed(cli, cluster, shared, tmp_path):
    address, processes = cluster
    archive = tmp_path / "archive"
    archive.mkdir()
    for clip in sorted((shared / "footage/urfall/fall").iterdir())[:16]:
        shutil.copy(clip, archive)
    corrupt_file(write_numbered_video(archive / "damaged.mp4"))
    (archive / "text.mp4").write_text("no video")
    local = cli("scan", "archive", "absent.mp4", "--json", cwd=tmp_path)
    assert any(json.loads(line)["events"] for line in local.stdout.splitlines())

    command = [
        sys.executable,
        "-m",
        "lightanomaly",
        "scan",
        "archive",
        "absent.mp4",
        "--json",
        "--cluster",
        address,
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as scan:
        first_lines = [scan.stdout.readline() for _ in range(3)]
        processes[1].kill()
        assert "".join(first_lines) + scan.stdout.read() == local.stdout
    assert scan.returncode == local.returncode == 1


def test_lost_scheduler_gives_a_one_line_error(cluster, tmp_path):
    address, processes = cluster
    (tmp_path / "archive").mkdir()
    clip = write_numbered_video(tmp_path / "a.mp4")
    for number in range(200):
        shutil.copy(clip, tmp_path / f"archive/{number}.mp4")
    command = [
        sys.executable,
        "-m",
        "lightanomaly",
        "scan",
        tmp_path / "archive",
        "--json",
        "--cluster",
        address,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as scan:
        scan.stdout.readline()
        processes[0].kill()
        stderr_text = scan.communicate()[1]
    warning_line, error_line = stderr_text.splitlines()
    assert scan.returncode == 1 and "verifier is not installed" in warning_line and "was lost" in error_line


def test_unreachable_scheduler_gives_a_one_line_error(cli, tmp_path):
    process_result = cli(
        "scan",
        write_numbered_video(tmp_path / "a.mp4", seconds=1),
        "--cluster",
        f"127.0.0.1:{find_free_port()}",
    )
    assert (process_result.returncode, process_result.stderr.count("\n")) == (1, 1)
    assert "No Dask scheduler answers" in process_result.stderr
