"""Executes commands and records their actor in the audit log."""

import threading
import time
from functools import partial
from pathlib import Path

from lightanomaly.incidents import handling
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import Incident, IncidentUpdate
from lightanomaly.live import credentials
from lightanomaly.live.api import commands
from lightanomaly.live.baseline_store import get_baseline_path, save_baseline
from lightanomaly.live.camera_saver import save_cameras
from lightanomaly.live.capture.file_reader import FileReader
from lightanomaly.live.capture.reader import LiveReader
from lightanomaly.live.orientation import get_rotation_path
from lightanomaly.live.reference_store import get_reference_path
from lightanomaly.live.source_config import CameraChanges
from lightanomaly.live.source_manager import SourceManager
from lightanomaly.live.source_state import SourceState
from lightanomaly.scan.motion_baseline import fit_motion_baseline
from lightanomaly.settings.changes import describe_changes
from lightanomaly.settings.schema import Camera
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.discovery import find_videos
from lightanomaly.vision.kinds import TEST_ALARM
from lightanomaly.vision.rules.motion_baseline import MotionBaseline


class CommandHandler:
    """Applies commands to the settings, sources, incidents and faults. Callable from any thread."""

    def __init__(
        self,
        settings: SettingsStore,
        source_manager: SourceManager,
        incident_manager: IncidentManager,
        faults: FaultRegistry,
    ) -> None:
        self._settings = settings
        self._source_manager = source_manager
        self._incident_manager = incident_manager
        self._faults = faults
        self.muted_until = 0.0
        """`time.monotonic()` value at which the mute expires. Not persisted."""
        self._baseline_fit_threads: list[threading.Thread] = []

    def join_baseline_fits(self, timeout_s: float) -> None:
        """Join the fitting threads after their sources have closed.

        A thread that is still in native code at interpreter exit aborts the process.
        """
        for thread in self._baseline_fit_threads:
            thread.join(timeout_s)

    def execute_command(self, command: commands.Command, actor: str) -> None:
        """Execute an authorized `command` and flush the audit log. Raises UserError if it is rejected."""
        settings = self._settings.current
        match command:
            case (
                commands.SetPlaying() | commands.SeekPlayback() | commands.StepFrames() | commands.SetSpeed()
            ):
                self._control_playback(command)
                return
            case commands.SaveCamera():
                self._save_cameras((command.camera,), command.password, actor)
            case commands.SaveCameras():
                self._save_cameras(command.cameras, command.password, actor)
            case commands.RemoveCamera():
                self._remove_camera(command.camera_id, actor)
            case commands.ConfigureDetection():
                self._update_cameras(
                    [self._get_source_state(command.camera_id)],
                    actor,
                    "changed",
                    CameraChanges(watch=command.watch),
                )
            case commands.SetModel():
                self._set_model(command, actor)
            case commands.SetArmed():
                live_sources = [
                    reader.source_state
                    for reader in self._source_manager.readers.values()
                    if reader.source_state.is_live
                ]
                source_states = (
                    [self._get_source_state(command.camera_id)] if command.camera_id else live_sources
                )
                self._update_cameras(
                    source_states,
                    actor,
                    "armed" if command.armed else "disarmed",
                    CameraChanges(armed=command.armed),
                )
            case commands.SnoozeCamera() | commands.SnoozeKind():
                self._set_snooze(command, actor, settings.alarms.snooze_s)
            case commands.MuteAlarms():
                self.muted_until = self._start_timer(
                    actor, "muted", None, command.seconds, settings.alarms.mute_s
                )
            case commands.FitMotionBaseline():
                self._start_baseline_fit(self._get_source_state(command.camera_id), command.folder, actor)
            case commands.RaiseTestAlarm():
                test_incident = Incident(
                    camera_id="", camera_name="Test alarm", kind=TEST_ALARM, score=1.0, live=False
                )
                self._incident_manager.create_incident(test_incident, None)
            case commands.AcknowledgeIncident():
                self._incident_manager.acknowledge_incident(command.incident_id, actor)
            case commands.SetVerdict():
                self._set_verdict(command, actor)
            case commands.CloseIncident():
                self._incident_manager.apply_audited_update(
                    command.incident_id,
                    actor,
                    lambda incident: handling.build_closure_update(incident, command.closed, actor),
                )
            case commands.LockIncident():
                action = "locked" if command.locked else "unlocked"
                self._incident_manager.update_with_audit(
                    command.incident_id, IncidentUpdate(locked=command.locked), actor, action
                )
            case commands.DeleteIncident():
                self._incident_manager.delete_incident(command.incident_id, actor)
            case commands.AcceptView():
                self._accept_view(command.camera_id, actor)
            case commands.AcknowledgeFault():
                fault = self._faults.acknowledge_fault(command.fault_id, actor)
                if fault and fault.kind == "moved":
                    self._accept_view(fault.camera_id, actor)
        if not self._incident_manager.error_message:
            self._incident_manager.flush_pending_writes()

    def _accept_view(self, camera_id: str, actor: str) -> None:
        if isinstance(reader := self._source_manager.readers.get(camera_id), LiveReader):
            reader.accept_view()
            self._incident_manager.log_action(actor, "accepted the view", reader.source_state.camera.name)

    def _get_source_state(self, camera_id: str) -> SourceState:
        return self._source_manager.get_reader(camera_id).source_state

    def _control_playback(
        self, command: commands.SetPlaying | commands.SeekPlayback | commands.StepFrames | commands.SetSpeed
    ) -> None:
        if not isinstance(reader := self._source_manager.get_reader(command.camera_id), FileReader):
            raise UserError(f"Camera {command.camera_id} is live: playback commands apply only to files")
        match command:
            case commands.SetPlaying():
                reader.controller.set_playing(command.playing)
            case commands.SeekPlayback():
                reader.controller.seek(command.time_s)
            case commands.StepFrames():
                reader.controller.step_frames(command.frames)
            case commands.SetSpeed():
                reader.controller.set_speed(command.speed)

    def _set_verdict(self, command: commands.SetVerdict, actor: str) -> None:
        apply_update = partial(self._incident_manager.apply_audited_update, command.incident_id, actor)
        if verdict := command.verdict:
            apply_update(lambda incident: handling.build_verdict_update(incident, verdict, actor))
        apply_update(
            lambda incident: handling.build_note_update(incident, command.get_added_note(incident), actor)
        )

    def _set_snooze(
        self, command: commands.SnoozeCamera | commands.SnoozeKind, actor: str, default_duration_s: float
    ) -> None:
        source_state = self._get_source_state(command.camera_id)
        kind = command.kind if isinstance(command, commands.SnoozeKind) else None
        if kind is not None and kind not in source_state.pipeline_config.thresholds:
            raise UserError(f"The alarm type {kind} is not switched on for {source_state.camera.name}")
        deadline = self._start_timer(
            actor, "snoozed", source_state, command.seconds, default_duration_s, kind or ""
        )
        self._source_manager.set_snooze(source_state, kind, deadline)

    def _start_timer(
        self,
        actor: str,
        action: str,
        source_state: SourceState | None,
        duration_s: float | None,
        default_duration_s: float,
        kind: str = "",
    ) -> float:
        """Log a snooze or mute and return its expiry as a `time.monotonic()` value."""
        duration_s = default_duration_s if duration_s is None else duration_s
        detail = f"for {duration_s / 60:.3g} min" if duration_s else ""
        self._incident_manager.log_action(
            actor,
            action if duration_s else f"un{action}",
            source_state.camera.name if source_state else "",
            f"{kind} {detail}".strip(),
        )
        return time.monotonic() + duration_s

    def _update_cameras(
        self, source_states: list[SourceState], actor: str, action: str, changes: CameraChanges
    ) -> None:
        source_states = [
            source_state
            for source_state in source_states
            if any(getattr(source_state.camera, key) != value for key, value in changes.items())
        ]
        old_cameras = [source_state.camera for source_state in source_states]
        if saved_ids := {source_state.id for source_state in source_states if source_state.config.is_saved}:

            def apply_changes(camera: Camera) -> dict[str, object]:
                return {**dict(camera), **changes} if camera.id in saved_ids else dict(camera)

            self._settings.apply_change(
                lambda settings: {"cameras": tuple(map(apply_changes, settings.cameras))}
            )
        for source_state, old_camera in zip(source_states, old_cameras, strict=True):
            if not source_state.config.is_saved:
                self._source_manager.update_unsaved_camera(source_state, changes)
            if source_state.is_live:
                detail = describe_changes(old_camera, old_camera.model_copy(update=changes))
                self._incident_manager.log_action(actor, action, old_camera.name, detail)

    def _save_cameras(self, cameras: tuple[Camera, ...], password: str | None, actor: str) -> None:
        previous_settings = self._settings.current
        new_login_ids = save_cameras(cameras, password, self._settings, self._source_manager)
        for camera in filter(None, (self._settings.current.find_camera(item.id) for item in cameras)):
            if previous := previous_settings.find_camera(camera.id):
                details = (
                    describe_changes(previous, camera),
                    "new login" if camera.id in new_login_ids else "",
                )
                self._incident_manager.log_action(
                    actor, "changed", camera.name, "; ".join(filter(None, details))
                )
            else:
                self._incident_manager.log_action(
                    actor, "added", camera.name, "" if camera.armed else "disarmed"
                )

    def _remove_camera(self, camera_id: str, actor: str) -> None:
        if camera := self._settings.current.find_camera(camera_id):
            self._settings.apply_change(
                lambda current: {
                    "cameras": tuple(other for other in current.cameras if other.id != camera_id)
                }
            )
            self._incident_manager.log_action(actor, "removed", camera.name)
            credentials.delete_unused_credentials([camera], self._settings.current.cameras)
            get_baseline_path(camera_id).unlink(missing_ok=True)
            get_rotation_path(camera_id).unlink(missing_ok=True)
            get_reference_path(camera_id).unlink(missing_ok=True)
        self._source_manager.close_source(camera_id)

    def _set_model(self, command: commands.SetModel, actor: str) -> None:
        name = self._source_manager.load_model(command.model).manifest.name
        if command.camera_id:
            self._update_cameras(
                [self._get_source_state(command.camera_id)],
                actor,
                f"switched to {name}",
                CameraChanges(model=command.model),
            )
        else:
            detail = describe_changes(
                self._settings.current, self._settings.update_values(model=command.model)
            )
            self._source_manager.model_override = None
            self._incident_manager.log_action(actor, f"switched to {name}", "", detail)
        self._source_manager.apply_settings()

    def _start_baseline_fit(self, source_state: SourceState, directory: str | None, actor: str) -> None:
        if source_state.baseline_fit_progress is not None:
            raise UserError(f"{source_state.camera.name} is being taught already")
        if directory is None:
            self._source_manager.set_motion_baseline(source_state, MotionBaseline())
            get_baseline_path(source_state.id).unlink(missing_ok=True)
            self._incident_manager.log_action(actor, "reset what is usual", source_state.camera.name)
            return
        if not Path(directory).exists() or not (videos := find_videos([directory]).videos):
            raise UserError(f"There are no videos in {directory}")
        source_state.baseline_fit_progress = 0.0
        self._faults.set_fault("learning", "", source_state.id)
        thread = threading.Thread(
            target=self._run_baseline_fit,
            args=(source_state, videos, directory, actor),
            name="baseline fit",
            daemon=True,
        )
        thread.start()
        self._baseline_fit_threads = [
            *(item for item in self._baseline_fit_threads if item.is_alive()),
            thread,
        ]

    def _run_baseline_fit(
        self, source_state: SourceState, videos: list[Path], directory: str, actor: str
    ) -> None:
        def on_progress(progress: float) -> None:
            source_state.baseline_fit_progress = progress

        try:
            config = source_state.pipeline_config
            motion_baseline = fit_motion_baseline(
                videos,
                config.bundle,
                config.detection_settings,
                on_progress=on_progress,
                is_cancelled=lambda: source_state.is_closed,
            )
            if not source_state.is_closed:
                self._source_manager.set_motion_baseline(source_state, motion_baseline)
                self._incident_manager.log_action(
                    actor, "taught what is usual", source_state.camera.name, directory
                )
                if source_state.is_live:
                    save_baseline(source_state.id, motion_baseline)
        except (UserError, OSError) as error:
            if not source_state.is_closed:
                self._faults.set_fault(
                    "learning", str(error), source_state.id, source_state.camera.name, is_quiet=True
                )
        finally:
            source_state.baseline_fit_progress = None
