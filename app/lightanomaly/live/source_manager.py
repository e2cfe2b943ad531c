"""Opens, closes and configures the engine's sources to match the settings."""

import os
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from lightanomaly.incidents.clip_recorder import ClipRecorder
from lightanomaly.incidents.clips import ClipWriter
from lightanomaly.incidents.coverage_store import ScoreSample
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.inference.bundle import Bundle, load_bundle
from lightanomaly.inference.bundle_baseline import load_bundle_baseline
from lightanomaly.inference.pipeline import get_thresholds
from lightanomaly.inference.unknown_kinds import describe_unknown_kinds
from lightanomaly.inference.verifier.availability import can_verify
from lightanomaly.live.analysis.scheduler import AnalysisScheduler, FrameQueue
from lightanomaly.live.analysis.stream_processor import StreamProcessor
from lightanomaly.live.baseline_store import load_baseline
from lightanomaly.live.capture.camera_reader import CameraReader
from lightanomaly.live.capture.file_reader import FileReader
from lightanomaly.live.capture.reader import SourceReader
from lightanomaly.live.shards.manager import ShardDependencies, ShardManager
from lightanomaly.live.source_config import CameraChanges, PipelineConfig, SourceConfig
from lightanomaly.live.source_state import SourceState
from lightanomaly.live.verification.job_queue import VerifierQueue
from lightanomaly.settings.schema import INVALID_ADDRESS_MESSAGE, MAX_CAMERA_COUNT, Camera, DetectionSettings
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.hashing import hash_bytes
from lightanomaly.utils.url import Url
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SourceError
from lightanomaly.video.urls import derive_source_name, get_source_kind, is_mistyped_url, redact_url
from lightanomaly.vision.kinds import RULE_KINDS
from lightanomaly.vision.rules.motion_baseline import MotionBaseline

MAX_IN_PROCESS_CAMERAS = 8
"""Additional cameras run in shards. In-process cameras start faster and use less memory."""


class SourceManager:
    """Owns the readers and is the only writer of their `SourceConfig`.

    Thread-safe. `readers` is copy-on-write, so reading it needs no lock.
    """

    def __init__(
        self,
        settings: SettingsStore,
        scheduler: AnalysisScheduler,
        incident_manager: IncidentManager,
        faults: FaultRegistry,
        clip_writer: ClipWriter,
    ) -> None:
        self._settings = settings
        self._scheduler = scheduler
        self._incident_manager = incident_manager
        self._faults = faults
        self._clip_writer = clip_writer
        self.lock = threading.RLock()
        self.readers: dict[str, SourceReader] = {}
        self.score_queue: deque[ScoreSample] = deque(maxlen=100_000)
        """Score samples that await storage."""
        self.verifier_queue = VerifierQueue()
        self.shard_manager = ShardManager(
            ShardDependencies(
                scheduler, incident_manager, clip_writer, self.score_queue, self.lock, self.verifier_queue
            )
        )
        self.should_open_saved_cameras = self._is_running = False
        self.model_override: str | None = None
        """Model used for all sources in this run instead of the saved one."""
        self._detection_overrides = DetectionSettings()
        self._bundles: dict[str, Bundle] = {}
        self._shared_detection_settings = settings.current.watch

    def set_overrides(self, model: str | None, detection_overrides: DetectionSettings) -> None:
        """Set the overrides of this run. Raises UserError for an unknown model or kind."""
        self.model_override, self._detection_overrides = model, detection_overrides
        if model or detection_overrides.kinds:
            get_thresholds(self.load_model(model or self._settings.current.model), detection_overrides)

    def load_model(self, model: str) -> Bundle:
        """Load a bundle, bypassing the cache because retraining may have replaced it."""
        self._bundles[model] = load_bundle(model)
        return self._bundles[model]

    def get_reader(self, camera_id: str) -> SourceReader:
        """Return the reader of an open source. Raises UserError if it is not open."""
        if (reader := self.readers.get(camera_id)) is None:
            raise UserError(f"Camera {camera_id} is no longer open")
        return reader

    def start(self) -> None:
        """Open the configured cameras and start all readers."""
        with self.lock:
            self.apply_settings()
            self._is_running = True
            for reader in self.readers.values():
                reader.start()

    def stop(self) -> None:
        """Request shutdown of all readers without blocking."""
        self._clip_writer.begin_shutdown()
        with self.lock:
            self._is_running = self.should_open_saved_cameras = False
            for reader in self.readers.values():
                reader.stop()

    def open_source(self, source: str, name: str | None) -> str:
        """Open a file, stream or webcam without saving it and return its ID."""
        with self.lock:
            if len(self.readers) >= MAX_CAMERA_COUNT:
                raise UserError(f"No more than {MAX_CAMERA_COUNT} sources can be open")
            if is_mistyped_url(source):
                raise SourceError(f"{redact_url(source)}: {INVALID_ADDRESS_MESSAGE}", "bad_address")
            is_file = get_source_kind(source) == "file"
            try:
                file_source = FileSource(source) if is_file else None
            except SourceError as error:
                raise SourceError(f"{redact_url(source)}: {error}", error.code) from None
            # The ID is derived from the address, so history and baseline persist across runs.
            identity = os.path.abspath(source) if is_file else Url.parse(source).identity  # noqa: PTH100
            camera_id = _make_unique_name(hash_bytes(os.fsencode(identity), 12), set(self.readers), "-")
            names = {reader.source_state.camera.name for reader in self.readers.values()}
            name = _make_unique_name(
                (name or derive_source_name(source)).encode(errors="replace").decode()[:190], names, " "
            )
            camera = Camera.model_construct(
                id=camera_id, name=name, source=source, watch=self._shared_detection_settings
            )
            self._add_source(camera, is_saved=False, file_source=file_source)
            return camera_id

    def close_source(self, camera_id: str) -> None:
        """Stop and remove a source and clear its faults. An unknown ID is ignored."""
        with self.lock:
            if reader := self.readers.get(camera_id):
                self.readers = {key: item for key, item in self.readers.items() if key != camera_id}
                reader.stop()
                self._faults.clear_camera_faults(camera_id)

    def reconnect_camera(self, camera_id: str) -> None:
        """Replace a camera's reader with a new one, keeping its snooze."""
        with self.lock:
            if previous := self.readers.get(camera_id):
                previous.stop()
                config = previous.source_state.config
                self._add_source(config.camera, config.is_saved, snooze_deadlines=config.snooze_deadlines)

    def set_snooze(self, source_state: SourceState, kind: str | None, snoozed_until: float) -> None:
        """Suppress alarms of `kind`, or all for None, until the `time.monotonic()` value `snoozed_until`."""
        with self.lock:
            deadlines = {**source_state.config.snooze_deadlines, kind: snoozed_until}
            source_state.set_config(replace(source_state.config, snooze_deadlines=deadlines))

    def update_unsaved_camera(self, source_state: SourceState, changes: CameraChanges) -> None:
        """Apply changes to a source that is not in the settings file."""
        with self.lock:
            camera = source_state.camera.model_copy(update=changes)
            self._reconfigure_source(source_state, camera, source_state.config.is_saved)

    def set_motion_baseline(self, source_state: SourceState, motion_baseline: MotionBaseline) -> None:
        """Replace a source's motion baseline and clear its baseline fault."""
        with self.lock:
            config = source_state.config.replace_baseline(motion_baseline)
            source_state.set_config(replace(config, should_save_baseline=True))
            self._faults.set_fault("learning", "", source_state.id)

    def apply_settings(self) -> None:
        """Open, close and reconfigure sources to match the current settings."""
        with self.lock:
            settings = self._settings.current
            configured_cameras = (
                {camera.id: camera for camera in settings.cameras} if self.should_open_saved_cameras else {}
            )
            previous_settings, self._shared_detection_settings = (
                self._shared_detection_settings,
                settings.watch,
            )
            for source_state in [reader.source_state for reader in self.readers.values()]:
                if camera := configured_cameras.pop(source_state.id, None):
                    previous = source_state.camera
                    has_source_changed = (camera.source, camera.main_source) != (
                        previous.source,
                        previous.main_source,
                    )
                    has_source_changed |= camera.record_sound != previous.record_sound
                    self._reconfigure_source(source_state, camera, is_saved=True)
                    if has_source_changed:
                        self.reconnect_camera(source_state.id)
                elif not source_state.config.is_saved:
                    detection_settings = _apply_settings_diff(
                        source_state.camera.watch, previous_settings, settings.watch
                    )
                    self.update_unsaved_camera(source_state, CameraChanges(watch=detection_settings))
                elif self.should_open_saved_cameras:
                    self.close_source(source_state.id)
            for camera in configured_cameras.values():
                self._add_source(camera, is_saved=True)

    def _reconfigure_source(self, source_state: SourceState, camera: Camera, is_saved: bool) -> None:
        config = source_state.config
        pipeline_config = self._build_pipeline_config(camera, source_state.is_live, config.pipeline_config)
        source_state.set_config(
            replace(
                config,
                camera=camera,
                pipeline_config=pipeline_config,
                is_saved=is_saved,
                clip_settings=self._settings.current.clips,
            )
        )

    def _add_source(
        self,
        camera: Camera,
        is_saved: bool,
        file_source: FileSource | None = None,
        snooze_deadlines: Mapping[str | None, float] | None = None,
    ) -> None:
        pipeline_config = self._build_pipeline_config(camera, is_live=not file_source, previous=None)
        has_baseline_fault = any(
            fault.camera_id == camera.id and fault.kind == "learning" for fault in self._faults.active_faults
        )
        config = SourceConfig(
            camera,
            pipeline_config,
            is_saved,
            snooze_deadlines or {},
            should_save_baseline=not has_baseline_fault,
            clip_settings=self._settings.current.clips,
        )
        reader = self._create_reader(config, file_source)
        self.readers = self.readers | {camera.id: reader}
        if self._is_running:
            reader.start()

    def _create_reader(self, config: SourceConfig, file_source: FileSource | None) -> SourceReader:
        if file_source:
            frame_queue = self._create_frame_queue(SourceState(config, is_live=False))
            return FileReader(frame_queue, self._scheduler, file_source)
        in_process_count = sum(
            isinstance(reader, CameraReader) and not reader.source_state.is_closed
            for reader in self.readers.values()
        )
        if in_process_count >= MAX_IN_PROCESS_CAMERAS:
            return self.shard_manager.assign_camera(SourceState(config, is_live=True))
        clip_recorder = ClipRecorder(self._clip_writer.submit_clip)
        source_state = SourceState(config, is_live=True, clip_recorder=clip_recorder)
        return CameraReader(self._create_frame_queue(source_state), self._scheduler)

    def _create_frame_queue(self, source_state: SourceState) -> FrameQueue:
        return FrameQueue(
            StreamProcessor(source_state, self._incident_manager, self.score_queue, self.verifier_queue)
        )

    def _build_pipeline_config(
        self, camera: Camera, is_live: bool, previous: PipelineConfig | None
    ) -> PipelineConfig:
        bundle = self._resolve_bundle(camera)
        is_verified = can_verify(bundle)
        camera_settings, detection_overrides = camera.watch, self._detection_overrides
        merged_fields = {
            "kinds": tuple(
                kind for kind in RULE_KINDS if kind in camera_settings.kinds + detection_overrides.kinds
            ),
            "kinds_off": tuple(
                kind for kind in camera_settings.kinds_off if kind not in detection_overrides.kinds
            ),
            "zones": camera_settings.zones + detection_overrides.zones,
        }
        detection_settings = _apply_settings_diff(
            camera_settings, DetectionSettings(), detection_overrides
        ).model_copy(update=merged_fields)
        if previous and previous.bundle is bundle and previous.detection_settings == detection_settings:
            return (
                previous
                if previous.is_verified == is_verified
                else replace(previous, is_verified=is_verified)
            )
        if previous:
            motion_baseline = previous.motion_baseline
        else:
            motion_baseline = self._load_stored_baseline(camera) if is_live else MotionBaseline()
        # The baseline in a shared model was fitted to one scene and does not apply to other cameras.
        if (not is_live or camera.model or self.model_override) and not (
            previous and previous.bundle is bundle
        ):
            motion_baseline = max(
                motion_baseline, load_bundle_baseline(bundle), key=lambda item: item.fit_progress
            )
        return PipelineConfig(
            bundle,
            detection_settings,
            get_thresholds(bundle, detection_settings),
            motion_baseline,
            is_verified,
        )

    def _resolve_bundle(self, camera: Camera) -> Bundle:
        """Return the camera's model, or the default one if loading fails, and update the `model` fault."""
        model, error_message = self.model_override or camera.model or self._settings.current.model, ""
        try:
            bundle = self._bundles.get(model) or self.load_model(model)
        except UserError as error:
            bundle = self._bundles.get("") or self.load_model("")
            error_message = f"{error}. The shipped model is used instead"
        error_message = error_message or describe_unknown_kinds(camera.watch, bundle)
        self._faults.set_fault("model", error_message, camera.id, camera.name)
        return bundle

    def _load_stored_baseline(self, camera: Camera) -> MotionBaseline:
        # Clear the fault of a rejected fit; it would be mistaken for a corrupt file and disable saving.
        self._faults.set_fault("learning", "", camera.id)
        try:
            return load_baseline(camera.id)
        except UserError as error:
            self._faults.set_fault("learning", str(error), camera.id, camera.name, is_quiet=True)
            return MotionBaseline()


def _apply_settings_diff(
    camera_settings: DetectionSettings, before: DetectionSettings, after: DetectionSettings
) -> DetectionSettings:
    """Return `camera_settings` updated with each field that differs between `before` and `after`.

    A changed `sensitivity` applies to every kind. Rules are merged field by field.
    """
    settings = camera_settings.model_copy(
        update={key: value for key, value in after if value != getattr(before, key) and key != "rules"}
    )
    if after.sensitivity != before.sensitivity:
        settings, before = (
            settings.replace_sensitivity(after.sensitivity),
            before.replace_sensitivity(after.sensitivity),
        )
    for kind in (*before.rules, *after.rules):
        changes = {
            key: value for key, value in after.get_rule(kind) if value != getattr(before.get_rule(kind), key)
        }
        settings = settings.replace_rule(kind, **changes)
    return settings


def _make_unique_name(name: str, used_names: set[str], separator: str) -> str:
    candidates = [name, *(f"{name}{separator}{number}" for number in range(2, len(used_names) + 2))]
    return next(candidate for candidate in candidates if candidate not in used_names)
