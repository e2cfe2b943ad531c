"""Starts the verifier when a source needs it, and reports its failures as a fault."""

from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.inference.verifier.availability import format_verifier_failure
from lightanomaly.inference.verifier.weights import is_installed
from lightanomaly.live.source_manager import SourceManager


class VerifierMonitor:
    """One thread calls `check_verifier` periodically."""

    def __init__(self, source_manager: SourceManager, faults: FaultRegistry) -> None:
        self._source_manager, self._faults = source_manager, faults
        self._was_installed = is_installed()

    def check_verifier(self) -> None:
        """Follow the installation or removal of the weights, and update the fault."""
        source_manager = self._source_manager
        if (is_now_installed := is_installed()) != self._was_installed:
            self._was_installed = is_now_installed
            source_manager.apply_settings()
        if any(reader.source_state.pipeline_config.is_verified for reader in source_manager.readers.values()):
            source_manager.verifier_queue.start()
        failure = source_manager.verifier_queue.recent_failure
        message = failure.message and format_verifier_failure(failure.message)
        self._faults.set_fault("model", message[:1].upper() + message[1:], is_quiet=failure.is_overload)
