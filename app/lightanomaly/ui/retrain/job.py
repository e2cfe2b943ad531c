"""Runs `lightanomaly train` in a child process, so that a training failure cannot affect monitoring."""

import json
import logging
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from PySide6.QtCore import QObject, QProcess, Signal

from lightanomaly.inference.registry import create_staging_directory
from lightanomaly.training.progress import TrainingProgress
from lightanomaly.utils.child_process import lower_process_priority
from lightanomaly.utils.serialization import from_dict

_log = logging.getLogger(__name__)
_ERROR_PREFIX = "lightanomaly: "


class TrainingJob(QObject):
    """A training process that writes to a staging directory and reports through signals.

    Call `discard_output` in every case. It removes the model unless that has been registered.
    """

    progressed = Signal(object)
    succeeded = Signal(object)
    """Carries the command's JSON result as a dict."""
    failed = Signal(str)

    def __init__(self, parent: QObject, arguments: Sequence[str]) -> None:
        super().__init__(parent)
        self._staging_directory = create_staging_directory()
        self.output_directory: Path = self._staging_directory / "model"
        self._partial_line = b""
        self._stderr_lines: list[str] = []
        self.process = QProcess(self)
        self.process.setProgram(sys.executable)
        self.process.setArguments(
            ["-m", "lightanomaly", "train", "--json", f"--out={self.output_directory}", *arguments]
        )
        self.process.setStandardInputFile(QProcess.nullDevice())
        self.process.started.connect(self._lower_priority)
        self.process.readyReadStandardError.connect(self._read_stderr)
        self.process.finished.connect(self._on_finished)
        self.process.errorOccurred.connect(self._on_process_error)

    def start(self) -> None:
        """Start the process without blocking."""
        self.process.start()

    def discard_output(self) -> None:
        """Kill the process and delete the staging directory.

        This is safe: its workers exit with it, and it writes cache files atomically.
        """
        self.process.blockSignals(True)
        self.process.kill()
        self.process.waitForFinished(5000)
        shutil.rmtree(self._staging_directory, ignore_errors=True)

    def _lower_priority(self) -> None:
        with suppress(psutil.Error):
            lower_process_priority(self.process.processId())

    def _read_stderr(self) -> None:
        *lines, self._partial_line = (self._partial_line + self.process.readAllStandardError().data()).split(
            b"\n"
        )
        for line in lines:
            if not (message := _parse_json_object(line)):
                self._stderr_lines = [*self._stderr_lines[-200:], line.decode(errors="replace").rstrip()]
            elif message.pop("type", None) == "progress":
                self.progressed.emit(from_dict(TrainingProgress, message))

    def _on_finished(self, code: int, status: QProcess.ExitStatus) -> None:
        self._read_stderr()
        if result := _parse_json_object(bytes(self.process.readAllStandardOutput().data())):
            self.succeeded.emit(result)
            return
        stderr_text = "\n".join(self._stderr_lines)
        _, prefix, error_message = f"\n{stderr_text}".rpartition(f"\n{_ERROR_PREFIX}")
        if not prefix:
            _log.error("Training ended with status %s:\n%s", code, stderr_text)
            was_killed = status == QProcess.ExitStatus.CrashExit
            error_message = (
                "it was ended from outside, perhaps for lack of memory"
                if was_killed
                else "the log has the details"
            )
        self.failed.emit(error_message)

    def _on_process_error(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self.failed.emit(self.process.errorString())


def _parse_json_object(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line)
    except ValueError:
        return None
    return message if isinstance(message, dict) else None
