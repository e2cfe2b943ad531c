"""System checks of `doctor`. They do not modify stored state, so they can run beside the live engine."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np

from lightanomaly.cli.capacity_estimate import estimate_camera_capacity
from lightanomaly.cli.window import get_display_error
from lightanomaly.incidents.clip_storage import ClipStorage
from lightanomaly.incidents.disk_space import find_existing_parent, is_disk_nearly_full
from lightanomaly.incidents.integrity import get_incident_database_spec
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.unknown_kinds import describe_unknown_kinds
from lightanomaly.inference.verifier.availability import FALLBACK_MESSAGE, MISSING_WEIGHTS_MESSAGE
from lightanomaly.inference.verifier.backbone import BACKBONES, Encoder, get_cache_directory
from lightanomaly.inference.verifier.verifier import has_verifier
from lightanomaly.inference.verifier.weights import is_installed
from lightanomaly.live.sleep_inhibitor import can_inhibit_sleep
from lightanomaly.live.state_files import iter_state_files
from lightanomaly.notifications.routing import describe_routing_gap
from lightanomaly.notifications.sound import diagnose_audio_output
from lightanomaly.review.upkeep import get_review_database_spec
from lightanomaly.settings import paths
from lightanomaly.settings.quarantine import describe_entry, list_entries
from lightanomaly.settings.schema import Settings
from lightanomaly.settings.secrets import get_keyring_name, get_secrets_path, read_secrets_file
from lightanomaly.settings.spare_copy import is_silently_corrupted
from lightanomaly.settings.store import SettingsStore, get_settings_path
from lightanomaly.utils.database_check import find_damage
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.serialization import Key, to_dict

_REPAIR_HINT = "Starting LightAnomaly repairs it, and keeps the original in quarantine"
CheckStatus = Literal["ok", "warning", "failed"]
CheckOutcome = tuple[CheckStatus, str] | tuple[CheckStatus, str, int]
"""Status and detail text, plus the camera count for a capacity check."""


@dataclass(frozen=True)
class CheckResult:
    """The result of one named check."""

    check: Annotated[str, Key("check")]
    status: Annotated[CheckStatus, Key("status")]
    detail: Annotated[str, Key("detail")]
    cameras: Annotated[int | None, Key("cameras")] = None

    def to_json(self) -> dict[str, object]:
        """Return the object that `doctor --json` prints."""
        return {key: value for key, value in to_dict(self).items() if value is not None}


def run_checks(model: str | None) -> Iterator[CheckResult]:
    """Yield each check's result as it completes. `model` overrides the configured model."""
    if model:
        load_bundle(model)  # An unknown model is a usage error, not a failed check.
    try:
        settings_store = SettingsStore()
        settings = settings_store.current
        yield CheckResult("settings", "ok", f"{settings_store.path}; saved cameras: {len(settings.cameras)}")
    except UserError as error:
        settings = Settings()
        yield CheckResult("settings", "failed", str(error))
    model = model or settings.model
    model_keys = {model, *(camera.model or model for camera in settings.cameras)}
    checks: dict[str, Callable[[], CheckOutcome]] = {
        "models": partial(_check_models, model_keys),
        "alarm types": partial(_check_kind_names, settings, model),
        "verifier": partial(_check_verifier, model_keys),
        "disk": partial(_check_disk, settings.retention.max_gb),
        "incidents": _check_incident_store,
        "state files": _check_state_files,
        "sound": _check_sound,
        "display": _check_display,
        "keyring": _check_keyring,
        "notifications": partial(_check_notification_routes, settings, model),
        "sleep": _check_sleep_inhibition,
        "cameras 360p": partial(_check_capacity, model, (640, 360), 25, len(settings.cameras)),
        "cameras 1080p": partial(_check_capacity, model, (1920, 1080), 15, 0),
    }
    for name, check in checks.items():
        try:
            yield CheckResult(name, *check())
        except (UserError, OSError) as error:
            yield CheckResult(name, "failed", str(error))


def _check_models(model_keys: set[str]) -> CheckOutcome:
    manifests = [load_bundle(model).manifest for model in sorted(model_keys)]
    return "ok", "; ".join(
        f"{item.name} ({', '.join(item.kinds)}) matches its checksums" for item in manifests
    )


def _check_kind_names(settings: Settings, model: str) -> CheckOutcome:
    tables = [("[watch]", settings.watch, model)]
    tables += [(camera.name, camera.watch, camera.model or model) for camera in settings.cameras]
    error_messages = [
        f"{name}: {message}"
        for name, detection_settings, model_key in tables
        if (message := describe_unknown_kinds(detection_settings, load_bundle(model_key)))
    ]
    if error_messages:
        return "failed", ". ".join(error_messages)
    return "ok", "every alarm type that the settings name exists"


def _check_verifier(model_keys: set[str]) -> CheckOutcome:
    """Run each backbone once, so that a corrupt file is found."""
    bundles = [load_bundle(model) for model in sorted(model_keys)]
    if any(map(has_verifier, bundles)) and not is_installed():
        return "warning", MISSING_WEIGHTS_MESSAGE
    if names := [bundle.manifest.name for bundle in bundles if not has_verifier(bundle)]:
        return "warning", f"{', '.join(names)} has no verifier: {FALLBACK_MESSAGE}"
    start_cpu_time = time.thread_time()
    for backbone in BACKBONES:
        crops = np.zeros((backbone.frame_count, backbone.side_px, backbone.side_px, 3), np.uint8)
        Encoder(backbone).embed_crops(crops)
    cpu_time_s = time.thread_time() - start_cpu_time
    return "ok", f"the weights in {get_cache_directory()} load and run, in {cpu_time_s:.1f} s"


def _check_disk(max_gb: float) -> CheckOutcome:
    storage = ClipStorage(data_directory := paths.get_data_directory())
    if error_message := storage.describe_missing_disk():
        return "failed", error_message
    is_local = storage.active_directory == storage.local_directory
    usage = storage.measure_usage()
    location = data_directory if is_local else storage.active_directory
    detail = f"{usage.free_bytes / 1e9:.1f} GB free for {location}; clips use {usage.clip_bytes / 1e9:.2f} GB"
    for directory in (storage.active_directory, data_directory):
        tempfile.TemporaryFile(dir=find_existing_parent(directory)).close()
        if is_disk_nearly_full(directory):
            return "failed", f"{detail}: too little is free in {directory} to keep clips"
    if (usage.free_bytes + usage.clip_bytes) / 1e9 < max_gb:
        return "warning", f"{detail}: it would fill before retention's limit of {max_gb:g} GB"
    return "ok", detail


def _check_incident_store() -> CheckOutcome:
    spec = get_incident_database_spec(paths.get_data_directory())
    if not spec.path.exists():
        return "ok", "none are stored yet"
    if damage := find_damage(spec):
        return "failed", f"{spec.path} is damaged: {damage}. {_REPAIR_HINT}"
    with closing(IncidentStore()) as store:
        return "ok", f"{store.count_incidents()} stored, and every row passes its checks"


def _check_state_files() -> CheckOutcome:
    error_messages = []
    if is_silently_corrupted(get_settings_path()):
        error_messages.append(f"{get_settings_path()} changed without being written. {_REPAIR_HINT}")
    incidents_path = get_incident_database_spec(paths.get_data_directory()).path
    for state_file in iter_state_files([get_review_database_spec()]):
        try:
            if state_file.path != incidents_path and (damage := state_file.find_damage()):
                error_messages.append(f"{state_file.path} is damaged: {damage}. {_REPAIR_HINT}")
        except UserError as error:
            error_messages.append(str(error))
    if error_messages:
        return "failed", ". ".join(error_messages)
    if entries := list_entries():
        return "warning", f"files in quarantine: {len(entries)}. The latest: {describe_entry(entries[-1])}"
    return "ok", "secrets, pending notifications, scans, replicas, baselines and pins pass their checks"


def _check_sound() -> CheckOutcome:
    error_message = diagnose_audio_output()
    return (
        ("warning", f"alarms will not be heard: {error_message}")
        if error_message
        else ("ok", "alarms can be heard")
    )


def _check_display() -> CheckOutcome:
    error_message = get_display_error()
    return (
        ("warning", f"{error_message}: only scan and monitor can run")
        if error_message
        else ("ok", "the window can open")
    )


def _check_keyring() -> CheckOutcome:
    name, stored_secrets = get_keyring_name(), read_secrets_file()
    if name and stored_secrets.secrets:
        return "warning", (
            f"{name} is available, but these secrets are in {get_secrets_path()}, which only you can read: "
            f"{', '.join(sorted(stored_secrets.secrets))}. Unlock the keyring and enter them again"
        )
    if name:
        return "ok", f"passwords go to {name}"
    return "warning", f"there is none: passwords go to {get_secrets_path()}, which only you can read"


def _check_notification_routes(settings: Settings, model: str) -> CheckOutcome:
    destinations = settings.notifications.destinations
    if gap := describe_routing_gap(destinations, settings.cameras, load_bundle(model).manifest.kinds):
        return "warning", gap
    return "ok", f"destinations switched on: {sum(destination.enabled for destination in destinations)}"


def _check_sleep_inhibition() -> CheckOutcome:
    if can_inhibit_sleep():
        return "ok", "the computer is kept awake while cameras are armed"
    return "warning", "sleep cannot be prevented from here: switch it off in the system's settings"


def _check_capacity(model: str, size: tuple[int, int], fps: int, saved_camera_count: int) -> CheckOutcome:
    count = estimate_camera_capacity(load_bundle(model), size, fps)
    detail = f"about {count} busy cameras at {size[0]}×{size[1]}, {fps} fps"
    if count < saved_camera_count:
        return "warning", f"{detail}, and {saved_camera_count} are saved", count
    return "ok" if count else "warning", detail, count
