"""Moves the secret parts of camera URLs between the settings file and the secret store."""

import json
import re
from collections.abc import Iterable

from lightanomaly.settings.schema import Camera
from lightanomaly.settings.secrets import get_secret, set_secret
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url
from lightanomaly.utils.url_secrets import SECRET_MASK
from lightanomaly.video.urls import get_login_name, get_source_kind

_NOT_STORED_MESSAGE = "its password is not stored, or the keyring is locked: enter it again"


def resolve_camera_url(camera: Camera) -> str:
    """Return the camera's URL with its stored credentials."""
    return resolve_edited_url(camera.source, camera, None)


def resolve_edited_url(source: str, camera: Camera | None, password: str | None) -> str:
    """Return `source` with the secrets that are stored for `camera`, and with `password` if it is given."""
    if password is None and camera and camera.shared_login and Url.parse(source).password == SECRET_MASK:
        password = get_shared_password(camera.source)
        if password is None:
            raise UserError(_NOT_STORED_MESSAGE)
    return resolve_credentials(source, camera.id if camera else None, password)


def resolve_main_url(camera: Camera) -> str:
    """Return `main_source` with its secrets. On the host of `source`, it inherits a missing login."""
    main_url = Url.parse(resolve_credentials(camera.main_source, get_main_stream_key(camera.id)))
    if main_url.userinfo or not main_url.host or main_url.host != Url.parse(camera.source).host:
        return main_url.text
    return Url(main_url.scheme, Url.parse(resolve_camera_url(camera)).userinfo, main_url.location).text


def get_main_stream_key(camera_id: str) -> str:
    """Return the key that replaces the camera's ID for the secrets of `main_source`."""
    return f"{camera_id}/main"


def get_shared_password(source: str) -> str | None:
    """Return the password that the cameras with the user, host and port of `source` share, if any."""
    return get_secret(f"login/{get_login_name(source)}")


def resolve_credentials(source: str, camera_id: str | None, password: str | None = None) -> str:
    """Return `source` with redacted parts replaced by stored secrets, or with `password` if it is given."""
    if get_source_kind(source) != "stream":
        return source
    url = Url.parse(source)
    if password is not None:
        url = url.replace_login(url.user)
    if SECRET_MASK in url.location or SECRET_MASK in (url.user, url.password):
        parts = url.text.split(SECRET_MASK)
        stored_secrets = json.loads(get_secret(f"camera/{camera_id}") or "[]")
        if password is not None and len(stored_secrets) == len(parts):
            del stored_secrets[0]  # The previous password.
        if len(stored_secrets) != len(parts) - 1:
            raise UserError(_NOT_STORED_MESSAGE)
        url = Url.parse("".join(map("".join, zip(parts, [*stored_secrets, ""], strict=True))))
    return (url if password is None else url.replace_login(url.user, password)).text


def store_credentials(camera_id: str, source: str, is_login_shared: bool = False) -> str:
    """Save the secrets of `source` in the secret store and return it redacted.

    With `is_login_shared`, the password is stored once for all cameras with that user, host and port.
    """
    if get_source_kind(source) != "stream":
        return source
    url = own_url = Url.parse(source)
    if is_login_shared and url.password:
        set_secret(f"login/{get_login_name(source)}", url.password)
        own_url = url.replace_login(url.user)
    pattern = "(.*)".join(map(re.escape, own_url.redact().split(SECRET_MASK)))
    match = re.fullmatch(pattern, own_url.text, re.DOTALL)
    set_secret(f"camera/{camera_id}", json.dumps(match.groups()) if match and match.groups() else None)
    return url.redact()


def delete_unused_credentials(old_cameras: Iterable[Camera], current_cameras: Iterable[Camera]) -> None:
    """Delete the entries of the secret store that `old_cameras` use and `current_cameras` do not."""
    for name in _list_secret_names(old_cameras) - _list_secret_names(current_cameras):
        set_secret(name, None)


def _list_secret_names(cameras: Iterable[Camera]) -> set[str]:
    names = set()
    for camera in cameras:
        names.add(f"camera/{camera.id}")
        if camera.main_source:
            names.add(f"camera/{get_main_stream_key(camera.id)}")
        if camera.shared_login:
            names.add(f"login/{get_login_name(camera.source)}")
    return names
