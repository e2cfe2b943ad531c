"""The context shared by all pages: engine interfaces, the latest engine state and navigation signals."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from lightanomaly.access.permissions import Permission, PermissionDeniedError
from lightanomaly.incidents.models import Incident, Verdict
from lightanomaly.live.api.commands import AcknowledgeIncident, Command, ConfigureDetection, SetVerdict
from lightanomaly.live.api.interface import EngineInterface, LocalEngineInterface, WindowState
from lightanomaly.live.api.snapshots import CameraSnapshot, EngineState
from lightanomaly.settings.schema import DetectionSettings, Settings, WindowSettings
from lightanomaly.ui.alarm_selection import AlarmSelection
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError

if TYPE_CHECKING:
    from lightanomaly.fleet.console import Console

_POLL_INTERVAL_MS = 100
_CAMERAS_PER_POLL = 16
"""Each further group of this many cameras adds `_POLL_INTERVAL_MS` to the poll interval, up to 500 ms."""
_RESOLVE_BATCH_SIZE = 100
"""Incidents per transaction. Batches after the first run on a worker thread."""


class AppContext(QObject):
    """Polls the engine and sends commands to it. Lives on the GUI thread.

    It polls on a timer because a signal per frame would accumulate in the event queue.
    """

    state_changed = Signal(object)
    """The latest `EngineState`, emitted at every poll."""
    message_posted = Signal(str, str)
    """The text and level of a message for the window's banner."""
    page_requested = Signal(str)
    camera_requested = Signal(str)
    """The id of a camera to show in the detail view; empty for the grid."""
    add_camera_requested = Signal()
    open_file_requested = Signal()
    demo_requested = Signal()
    full_screen_requested = Signal()
    incident_requested = Signal(object)
    """An `Incident` to open in the incident dialog."""
    retrain_requested = Signal(object)
    """The `Path` of a labeled dataset for the Retrain dialog, or None."""
    permission_requested = Signal(object, object)
    """A `Permission` that the user lacks, and the function to call once an operator has granted it."""

    def __init__(self, local_engine: LocalEngineInterface) -> None:
        super().__init__()
        self.local_engine = local_engine
        """The engine in this process, for operations that remote nodes do not offer."""
        self.engine: EngineInterface = local_engine
        """All cameras, local and remote. Replaced when the fleet settings change, so do not cache it."""
        self.access = local_engine.access
        self.settings = local_engine.settings
        self.state = EngineState()
        self.cameras: dict[str, CameraSnapshot] = {}
        self.alarm_selection = AlarmSelection()
        self.alarm_selection.changed.connect(self.refresh_state)
        self.alarm_selection.resolve_requested.connect(self.resolve_alarms)
        self._console: Console | None = None
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self.refresh_state)

    def start(self) -> None:
        """Start polling, with an immediate first poll."""
        self._poll_timer.start()
        self.refresh_state()

    def stop(self) -> None:
        """Stop polling."""
        self._poll_timer.stop()

    def join_fleet(self) -> None:
        """Replace `engine` with a fleet console if a broker is configured. May be called from any thread."""
        self.leave_fleet()
        fleet = self.settings.current.fleet
        if fleet.broker and not self.local_engine.is_files_only:
            from lightanomaly.fleet.console import Console

            self.engine = self._console = Console(self.local_engine, fleet, self.local_engine.operator_name)

    def leave_fleet(self) -> None:
        """Close the fleet console, if any, and revert to the local engine."""
        self.engine, console, self._console = self.local_engine, self._console, None
        if console:
            console.close()

    def refresh_state(self) -> None:
        """Poll the engine now and emit `state_changed`. Does nothing while stopped."""
        if self._poll_timer.isActive():
            self.state = self.engine.get_state()
            self.cameras = {camera.id: camera for camera in self.state.cameras}
            fleet_faults = tuple(fault for fault in self.state.faults if fault.kind in ("node", "broker"))
            has_remote_cameras = any(camera.node for camera in self.state.cameras)
            self.local_engine.set_window_state(WindowState(has_remote_cameras, fleet_faults))
            interval_ms = _POLL_INTERVAL_MS * min(5, 1 + max(0, len(self.cameras) - 1) // _CAMERAS_PER_POLL)
            if interval_ms != self._poll_timer.interval():
                self._poll_timer.setInterval(interval_ms)
            self.alarm_selection.apply_state(self.state)
            self.state_changed.emit(self.state)

    def get_camera_alarms(self, camera_id: str) -> list[Incident]:
        """Return a camera's unacknowledged alarms in priority order."""
        return self.alarm_selection.alarms_by_camera.get(camera_id, [])

    def resolve_alarms(self, incidents: Sequence[Incident], verdict: Verdict | None = None) -> None:
        """Acknowledge `incidents`, as they were displayed, and set their `verdict`.

        An alarm that has escalated since stays waiting. An error goes to the banner.
        """
        engine, local_engine = self.engine, self.local_engine

        def resolve_batches(start: int, stop: int) -> None:
            for index in range(start, stop, _RESOLVE_BATCH_SIZE):
                with local_engine.batch_incident_changes():
                    pending_alarms = {alarm.id: alarm for alarm in engine.get_state().alarms}
                    for incident in incidents[index : index + _RESOLVE_BATCH_SIZE]:
                        if alarm := pending_alarms.get(incident.id):
                            if alarm.rank > incident.rank:
                                continue
                            engine.send_command(AcknowledgeIncident(incident_id=incident.id))
                        if verdict and incident.live:
                            engine.send_command(SetVerdict(incident_id=incident.id, verdict=verdict))

        try:
            resolve_batches(0, _RESOLVE_BATCH_SIZE)
        except PermissionDeniedError as error:
            self.permission_requested.emit(error.permission, lambda: self.resolve_alarms(incidents, verdict))
            return
        except UserError as error:
            self.show_error(str(error))
        if len(incidents) > _RESOLVE_BATCH_SIZE:
            run_in_background(
                self, lambda: resolve_batches(_RESOLVE_BATCH_SIZE, len(incidents)), on_error=self.show_error
            )
        self.refresh_state()

    def show_message(self, text: str, level: str = "info") -> None:
        """Show `text` in the window's banner; empty text clears it."""
        self.message_posted.emit(text, level)

    def show_error(self, error_message: str) -> None:
        """Show an error in the window's banner."""
        self.show_message(error_message, "error")

    def run_with_permission(self, permission: Permission, action: Callable[[], object]) -> None:
        """Call `action` now, or else after an operator who has `permission` has entered their password."""
        try:
            self.access.require_permission(permission)  # Logs a denial, or extends a supervisor's session.
        except PermissionDeniedError:
            self.permission_requested.emit(permission, action)
        else:
            action()

    def send_command(self, command: Command, on_error: Callable[[str], object] | None = None) -> bool:
        """Send `command`, and return whether it was accepted. If denied, it is resent after an approval.

        Args:
            on_error: Receives the error message of a rejection; by default it goes to the banner.
        """
        try:
            self.engine.send_command(command)
        except PermissionDeniedError as error:
            self.permission_requested.emit(error.permission, lambda: self.send_command(command, on_error))
            return False
        except UserError as error:
            (on_error or self.show_error)(str(error))
            return False
        self.refresh_state()
        return True

    def configure_camera(self, camera: CameraSnapshot, detection_settings: DetectionSettings) -> None:
        """Apply detection settings to `camera`. May be called from any thread.

        For a file or unsaved stream, changed sensitivities are also saved as the defaults.

        Raises:
            UserError: The engine rejects the settings, or they cannot be saved.
        """
        self.engine.send_command(ConfigureDetection(camera_id=camera.id, watch=detection_settings))
        if (
            camera.saved
            or camera.node
            or not self.access.has_permission(Permission.CHANGE_SETTINGS)
            or detection_settings.format_sensitivity() == camera.watch.format_sensitivity()
        ):
            return

        def copy_sensitivities(settings: Settings) -> dict[str, object]:
            defaults = settings.watch.replace_sensitivity(detection_settings.sensitivity)
            for kind, rule in detection_settings.rules.items():
                defaults = defaults.replace_rule(kind, sensitivity=rule.sensitivity)
            return {"watch": defaults}

        self.settings.apply_change(copy_sensitivities)

    def update_window_settings(self, transform: Callable[[WindowSettings], WindowSettings]) -> None:
        """Save the result of `transform` on the window settings. An error goes to the banner."""
        try:
            self.settings.apply_change(lambda settings: {"window": transform(settings.window)})
        except UserError as error:
            self.show_error(str(error))
