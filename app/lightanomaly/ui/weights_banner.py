"""The banner that reports missing verifier weights, and installs them."""

import json
import logging
import sys
from contextlib import suppress

from PySide6.QtCore import QProcess, Signal
from PySide6.QtWidgets import QProgressBar

from lightanomaly.inference.verifier.backbone import BACKBONES
from lightanomaly.inference.verifier.weights import is_installed
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.dialogs import choose_directory

_MISSING_MESSAGE = "The verifier is not installed, so expect many more false alarms."
_ERROR_PREFIX = "lightanomaly: "
_log = logging.getLogger(__name__)


class WeightsBanner(Banner):
    """Runs `lightanomaly setup` in a child process, because a conversion would hold the GIL for seconds."""

    installed = Signal()

    def __init__(self) -> None:
        super().__init__(closable=True)
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setFixedSize(180, 8)
        self._button_layout.addWidget(self.progress_bar)
        size_gb = sum(backbone.size_bytes for backbone in BACKBONES) / 1e9
        self.download_button = self.add_button(f"Download ({size_gb:.1f} GB)", self.start_setup)
        self.directory_button = self.add_button("Install from a folder…", self._choose_directory)
        self.cancel_button = self.add_button("Cancel", self.cancel_setup)
        self._process = QProcess(self)
        self._process.setStandardInputFile(QProcess.nullDevice())
        self._process.readyReadStandardOutput.connect(self._read_progress)
        self._process.finished.connect(self._show_result)
        self._process.errorOccurred.connect(self._on_process_error)
        self._set_running(False)

    def show_if_missing(self) -> None:
        """Show the banner unless the weights are installed. It must have a parent, or it becomes a window."""
        if not is_installed():
            self.show_message(_MISSING_MESSAGE, "warning")

    def start_setup(self, source_directory: str = "") -> None:
        """Install the weights from `source_directory`, or download them if it is empty."""
        self._set_running(True)
        self._show_progress("Starting the installation", None)
        options = [f"--from={source_directory}"] if source_directory else []
        self._process.start(sys.executable, ["-m", "lightanomaly", "setup", "--json", *options])

    def cancel_setup(self) -> None:
        """Kill a running installation. It writes atomically, and a later one keeps each finished backbone."""
        if self._process.state() != QProcess.ProcessState.NotRunning:
            self._process.blockSignals(True)
            self._process.kill()
            self._process.waitForFinished(5000)
            self._process.blockSignals(False)
            self._set_running(False)
            self.show_message(_MISSING_MESSAGE, "warning")

    def refresh_status(self) -> None:
        """Hide the banner if another process has installed the weights."""
        if self.get_text() and self.cancel_button.isHidden() and is_installed():
            self.clear_message()

    def _choose_directory(self) -> None:
        choose_directory(
            self, "The folder with the .safetensors files", lambda path: self.start_setup(str(path))
        )

    def _set_running(self, is_running: bool) -> None:
        for widget in (self.progress_bar, self.cancel_button):
            widget.setVisible(is_running)
        for widget in (self.download_button, self.directory_button):
            widget.setVisible(not is_running)

    def _read_progress(self) -> None:
        while self._process.canReadLine():
            with suppress(ValueError):
                line = json.loads(bytes(self._process.readLine().data()))
                if line["type"] == "progress":
                    self._show_progress(line["message"], line["fraction"])

    def _show_progress(self, message: str, fraction: float | None) -> None:
        self.progress_bar.setRange(0, 0 if fraction is None else 1000)
        self.progress_bar.setValue(round((fraction or 0) * 1000))
        self.show_message(f"{message}…")

    def _show_result(self) -> None:
        self._set_running(False)
        if is_installed():
            self.clear_message()
            self.installed.emit()
            return
        stderr_text = bytes(self._process.readAllStandardError().data()).decode(errors="replace")
        _log.error("The verifier's installation failed:\n%s", stderr_text)
        _, prefix, error_message = f"\n{stderr_text}".rpartition(f"\n{_ERROR_PREFIX}")
        cause = error_message.strip().partition("\n")[0] if prefix else "the log has the details"
        self.show_error(f"The verifier is not installed: {cause}")

    def _on_process_error(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self._set_running(False)
            self.show_error(f"The verifier is not installed: {self._process.errorString()}")
