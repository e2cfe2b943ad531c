"""Separates secrets from the settings, and encrypts them with a passphrase."""

import os
import unicodedata
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from lightanomaly.fleet.transport import PASSWORD_SECRET_NAME
from lightanomaly.incidents.models import FrozenModel
from lightanomaly.live.credentials import (
    get_main_stream_key,
    resolve_camera_url,
    resolve_credentials,
    store_credentials,
)
from lightanomaly.notifications.urls import get_destination_url, store_url
from lightanomaly.settings.schema import Destination, Settings
from lightanomaly.settings.secrets import get_secret, set_secret
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url
from lightanomaly.utils.url_secrets import SECRET_MASK
from lightanomaly.video.urls import redact_url

MIN_PASSPHRASE_LENGTH = 10
_SALT_BYTES, _NONCE_BYTES = 16, 12
_BROKER_LABEL = "the fleet broker"


class Secrets(FrozenModel):
    """The plaintext of `passwords.bin`. Field names are its keys."""

    camera_urls: dict[str, str]
    """By camera ID, or by `get_main_stream_key` for a main stream."""
    destination_urls: dict[str, str]
    """By destination name."""
    broker_password: str


def remove_secrets(settings: Settings) -> dict[str, object]:
    """Return the top-level values of `settings` without the secrets that were typed into the file."""
    cameras = [
        camera.model_copy(
            update={"source": redact_url(camera.source), "main_source": redact_url(camera.main_source)}
        )
        for camera in settings.cameras
    ]
    destinations = [
        destination.model_copy(update={"url": ""}) if _has_secret_url(destination) else destination
        for destination in settings.notifications.destinations
    ]
    broker = Url.parse(settings.fleet.broker)
    return {
        "cameras": tuple(cameras),
        "notifications": dict(settings.notifications) | {"destinations": tuple(destinations)},
        "fleet": dict(settings.fleet)
        | ({"broker": broker.replace_login(broker.user).text} if broker.password else {}),
    }


def collect_secrets(settings: Settings) -> Secrets:
    """Return the secrets that `settings` uses and that can be read. May block on the keyring."""
    camera_urls, destination_urls = {}, {}
    for camera in settings.cameras:
        with suppress(UserError):
            if SECRET_MASK in redact_url(camera.source):
                camera_urls[camera.id] = resolve_camera_url(camera)
        with suppress(UserError):
            if SECRET_MASK in redact_url(camera.main_source):
                key = get_main_stream_key(camera.id)
                camera_urls[key] = resolve_credentials(camera.main_source, key)
    for destination in filter(_has_secret_url, settings.notifications.destinations):
        with suppress(UserError):
            destination_urls[destination.name] = get_destination_url(destination)
    broker = settings.fleet.broker
    broker_password = broker and (Url.parse(broker).password or get_secret(PASSWORD_SECRET_NAME))
    return Secrets(
        camera_urls=camera_urls, destination_urls=destination_urls, broker_password=broker_password or ""
    )


def classify_secrets(settings: Settings, secrets: Secrets | None) -> dict[str, bool]:
    """Return, by label, whether `secrets` has each secret that `settings` needs."""
    labels = {
        f"camera {camera.name}": bool(secrets and camera.id in secrets.camera_urls)
        for camera in settings.cameras
        if SECRET_MASK in redact_url(camera.source)
    }
    for camera in settings.cameras:
        if SECRET_MASK in redact_url(camera.main_source):
            key = get_main_stream_key(camera.id)
            labels[f"the main stream of {camera.name}"] = bool(secrets and key in secrets.camera_urls)
    for destination in filter(_has_secret_url, settings.notifications.destinations):
        labels[f"destination {destination.name}"] = bool(
            secrets and destination.name in secrets.destination_urls
        )
    if Url.parse(settings.fleet.broker).user and not settings.fleet.password_file:
        labels[_BROKER_LABEL] = bool(secrets and secrets.broker_password)
    return labels


def store_secrets(settings: Settings, secrets: Secrets) -> None:
    """Put `secrets` into this machine's secret store."""
    for camera in settings.cameras:
        if url := secrets.camera_urls.get(camera.id):
            store_credentials(camera.id, url, camera.shared_login)
        if url := secrets.camera_urls.get(key := get_main_stream_key(camera.id)):
            store_credentials(key, url)
    for destination in settings.notifications.destinations:
        store_url(destination.model_copy(update={"url": secrets.destination_urls.get(destination.name, "")}))
    if secrets.broker_password:
        set_secret(PASSWORD_SECRET_NAME, secrets.broker_password)


def encrypt_secrets(secrets: Secrets, passphrase: str) -> bytes:
    """Return the salt, the nonce and the AES-256-GCM ciphertext of `secrets`."""
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise UserError(f"The passphrase needs at least {MIN_PASSPHRASE_LENGTH} characters")
    salt, nonce = os.urandom(_SALT_BYTES), os.urandom(_NONCE_BYTES)
    return (
        salt
        + nonce
        + _derive_cipher(passphrase, salt).encrypt(nonce, secrets.model_dump_json().encode(), None)
    )


def decrypt_secrets(data: bytes, passphrase: str) -> Secrets:
    """Invert `encrypt_secrets`. Raises UserError for a wrong passphrase."""
    salt, payload = data[:_SALT_BYTES], data[_SALT_BYTES:]
    try:
        cipher = _derive_cipher(passphrase, salt)
        return Secrets.model_validate_json(
            cipher.decrypt(payload[:_NONCE_BYTES], payload[_NONCE_BYTES:], None)
        )
    except (InvalidTag, ValueError):
        raise UserError("The passphrase is wrong") from None


def _derive_cipher(passphrase: str, salt: bytes) -> AESGCM:
    key_material = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return AESGCM(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(key_material))


def _has_secret_url(destination: Destination) -> bool:
    """Any part of a webhook or Apprise URL can be a token. A broker's URL without a login is public."""
    return not (
        destination.kind == "mqtt" and destination.url and redact_url(destination.url) == destination.url
    )
