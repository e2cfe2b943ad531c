"""Saves cameras: their secrets to the secret store, and the rest to the settings file."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from lightanomaly.live import credentials
from lightanomaly.live.source_manager import SourceManager
from lightanomaly.settings.schema import INVALID_ADDRESS_MESSAGE, MAX_CAMERA_COUNT, Camera
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url
from lightanomaly.utils.url_secrets import SECRET_MASK
from lightanomaly.video.stream.login_backoff import allow_login_attempt
from lightanomaly.video.urls import get_login_name, redact_url


def save_cameras(
    cameras: Sequence[Camera], password: str | None, settings: SettingsStore, source_manager: SourceManager
) -> set[str]:
    """Add or update `cameras`, and reconnect those whose credentials changed. Raises UserError.

    Args:
        password: Replaces the password of each `source`. None keeps the typed or stored one.

    Returns:
        The IDs of those of `cameras` whose secrets were stored.
    """
    saved_cameras = {camera.id: camera for camera in settings.current.cameras}
    _validate_cameras(cameras, saved_cameras, source_manager)
    readers = source_manager.readers
    open_cameras = {camera_id: reader.source_state.camera for camera_id, reader in readers.items()}
    # Resolve all secrets before any is overwritten, so that an error leaves the secret store unchanged.
    resolved_cameras = [
        _resolve_changed_secrets(
            camera, saved_cameras.get(camera.id) or open_cameras.get(camera.id), password
        )
        for camera in cameras
    ]
    stored_cameras = {camera.id: _store_secrets(camera) for camera in resolved_cameras}
    current_cameras = settings.apply_change(
        lambda current: {
            "cameras": tuple(({item.id: item for item in current.cameras} | stored_cameras).values())
        }
    ).cameras
    credentials.delete_unused_credentials(saved_cameras.values(), current_cameras)
    changed_cameras = [camera for camera in resolved_cameras if camera != stored_cameras[camera.id]]
    for camera in changed_cameras:
        allow_login_attempt(Url.parse(camera.source))
    changed_ids = {camera.id for camera in changed_cameras}
    changed_logins = {get_login_name(camera.source) for camera in changed_cameras if camera.shared_login}
    for camera in current_cameras:
        has_new_login = camera.shared_login and get_login_name(camera.source) in changed_logins
        # A changed address has already replaced the reader.
        has_old_reader = camera.id in readers and source_manager.readers.get(camera.id) is readers[camera.id]
        if (camera.id in changed_ids or has_new_login) and camera.id in saved_cameras and has_old_reader:
            source_manager.reconnect_camera(camera.id)
    return changed_ids


def _validate_cameras(
    cameras: Sequence[Camera], saved_cameras: dict[str, Camera], source_manager: SourceManager
) -> None:
    all_cameras = saved_cameras | {camera.id: camera for camera in cameras}
    if len(all_cameras) > MAX_CAMERA_COUNT:
        raise UserError(
            f"No more than {MAX_CAMERA_COUNT} cameras can be saved: these make {len(all_cameras)}"
        )
    name_counts = Counter(camera.name for camera in all_cameras.values())
    for camera in cameras:
        if not camera.has_address:
            raise UserError(INVALID_ADDRESS_MESSAGE.capitalize())
        if name_counts[camera.name] > 1:
            raise UserError(f"Another camera is named {camera.name}")
    unchanged_models = {(camera.id, camera.model) for camera in saved_cameras.values()}
    for model in {camera.model for camera in cameras if (camera.id, camera.model) not in unchanged_models} - {
        ""
    }:
        source_manager.load_model(model)


def _resolve_changed_secrets(camera: Camera, previous: Camera | None, password: str | None) -> Camera:
    """Return `camera` with plain secrets in each address whose secrets must be stored again."""
    source, main_source = camera.source, camera.main_source
    if previous and redact_url(previous.source) == source:
        source = previous.source
    if previous and redact_url(previous.main_source) == main_source:
        main_source = previous.main_source
    if password is not None or source != redact_url(source):
        source = credentials.resolve_edited_url(source, previous or camera, password)
    elif previous and _get_shared_login(previous) != _get_shared_login(camera):
        # The password moves with the camera, unless the login that it joins has one.
        is_joining = camera.shared_login and credentials.get_shared_password(source) is not None
        if not is_joining:
            with suppress(UserError):  # No password is stored.
                source = credentials.resolve_edited_url(source, previous, None)
    url, main_url = Url.parse(source), Url.parse(main_source)
    if (main_url.host, main_url.user) == (
        url.host,
        url.user,
    ) and main_url.password == url.password != SECRET_MASK:
        main_source = main_url.replace_login().text  # It then follows each change of the login.
    if main_source != redact_url(main_source):
        main_source = credentials.resolve_credentials(main_source, credentials.get_main_stream_key(camera.id))
    return camera.model_copy(update={"source": source, "main_source": main_source})


def _get_shared_login(camera: Camera) -> str | None:
    return get_login_name(camera.source) if camera.shared_login else None


def _store_secrets(camera: Camera) -> Camera:
    """Store the plain secrets of `camera`, and return it redacted."""
    source, main_source = camera.source, camera.main_source
    if source != redact_url(source):
        source = credentials.store_credentials(camera.id, source, camera.shared_login)
    if main_source != redact_url(main_source):
        main_source = credentials.store_credentials(credentials.get_main_stream_key(camera.id), main_source)
    return camera.model_copy(update={"source": source, "main_source": main_source})
