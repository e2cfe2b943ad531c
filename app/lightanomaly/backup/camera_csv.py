"""Writes the saved cameras as CSV, without secrets, and converts rows of such a file to cameras."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lightanomaly.backup.camera_rows import COLUMNS, read_camera_rows
from lightanomaly.export.event_lists import escape_cell, write_output_file
from lightanomaly.settings.schema import INVALID_ADDRESS_MESSAGE, STREAM_SCHEMES, Camera
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url
from lightanomaly.utils.url_secrets import SECRET_MASK
from lightanomaly.video.urls import get_login_name, get_source_kind, redact_url
from lightanomaly.vision.kinds import SENSITIVITIES

_BOOLEAN_COLUMNS = ("armed", "send_snapshots", "lights_go_out")
_BOOLEANS = dict.fromkeys(("yes", "y", "true", "on", "1", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "off", "0"), False
)


def write_camera_csv(output_path: Path, cameras: Sequence[Camera]) -> None:
    """Write one row for each camera. The column `password` is empty, and other secrets are masked."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    for camera in cameras:
        url = Url.parse(redact_url(camera.source))
        row = {
            "name": camera.name,
            "address": url.replace_login().text,
            "main_address": redact_url(camera.main_source),
            "user": url.user,
            "model": camera.model,
            "sensitivity": camera.watch.sensitivity,
        } | {column: getattr(camera, column) for column in _BOOLEAN_COLUMNS}
        writer.writerow({column: escape_cell(value) for column, value in row.items()})
    write_output_file(output_path, text.getvalue().encode("utf-8-sig", "replace"))


def read_camera_csv(path: Path, saved_cameras: Sequence[Camera]) -> list[Camera]:
    """Return a camera for each row: the saved one of that name with the row's values, or a new one.

    Raises:
        UserError: The file or a row is invalid. The message names the line, and quotes no address.
    """
    saved_by_name = {camera.name: camera for camera in saved_cameras}
    cameras: dict[str, Camera] = {}
    passwords_by_login: dict[str, str] = {}
    for line_number, row in read_camera_rows(path):
        try:
            if row["name"] in cameras:
                raise UserError(f"an earlier row has the name {row['name']}")
            camera = cameras[row["name"]] = _convert_row(row, saved_by_name.get(row["name"]))
            password, login_name = Url.parse(camera.source).password, get_login_name(camera.source)
            if (
                password not in ("", SECRET_MASK)
                and passwords_by_login.setdefault(login_name, password) != password
            ):
                raise UserError(f"an earlier row has another password for {login_name}")
        except ValidationError as error:
            details = error.errors()[0]
            raise UserError(f"{path}, line {line_number}: {details['loc'][0]}: {details['msg']}") from None
        except UserError as error:
            raise UserError(f"{path}, line {line_number}: {error}") from None
    return list(cameras.values())


def _convert_row(row: dict[str, str], saved_camera: Camera | None) -> Camera:
    if not (row["name"] and row["address"]):
        raise UserError(f"the {'address' if row['name'] else 'name'} is empty")
    fields: dict[str, Any] = (
        dict(saved_camera or {}) | {"name": row["name"]} | _convert_source(row, saved_camera)
    )
    if "main_address" in row:
        _reject_unknown_secrets(row["main_address"], redact_url(fields.get("main_source", "")))
        fields["main_source"] = row["main_address"]
    if "model" in row:
        fields["model"] = row["model"]
    for column in _BOOLEAN_COLUMNS:
        if text := row.get(column):
            if text.casefold() not in _BOOLEANS:
                raise UserError(f"{column} must be yes or no")
            fields[column] = _BOOLEANS[text.casefold()]
    camera = Camera.model_validate(fields)
    if (level := row.get("sensitivity", "").casefold() or camera.watch.sensitivity) not in SENSITIVITIES:
        raise UserError(f"sensitivity must be one of {', '.join(SENSITIVITIES)}")
    return camera.model_copy(update={"watch": camera.watch.model_copy(update={"sensitivity": level})})


def _convert_source(row: dict[str, str], saved_camera: Camera | None) -> dict[str, object]:
    """Return `source` and `shared_login`. Without a password in `row`, a stored one applies."""
    if get_source_kind(row["address"]) == "webcam":
        return {"source": row["address"], "shared_login": False}
    url, saved_url = (
        Url.parse(row["address"]),
        Url.parse(redact_url(saved_camera.source if saved_camera else "")),
    )
    if url.scheme not in STREAM_SCHEMES or not url.host:
        raise UserError(INVALID_ADDRESS_MESSAGE)
    _reject_unknown_secrets(url.location, saved_url.location)
    user, password = row.get("user") or url.user, row.get("password") or url.password
    if password and not user:
        raise UserError("the password has no user")
    is_same_login = get_login_name(url.replace_login(user).text) == get_login_name(saved_url.text)
    if password in ("", SECRET_MASK) and is_same_login:
        return {"source": Url(url.scheme, saved_url.userinfo, url.location).text}
    source = url.replace_login(user, password or (user and SECRET_MASK)).text
    return {"source": source, "shared_login": bool(user)}


def _reject_unknown_secrets(address: str, saved_address: str) -> None:
    if SECRET_MASK in address and address != saved_address:
        raise UserError(f"replace {SECRET_MASK} in the address by the secret, which an export omits")
