"""Secret storage in the system keyring or, without one, in a file that only the user can read."""

import contextlib
import json
import logging
import os
import threading
from pathlib import Path
from typing import NamedTuple

from lightanomaly.settings import paths
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.hashing import hash_bytes

_SHARED_SERVICE = "lightanomaly"
"""The keyring service in which releases before 0.6.0 kept the secrets of all state directories."""
_FORMAT_VERSION = 2
_lock = threading.Lock()
_log = logging.getLogger(__name__)


class SecretsFile(NamedTuple):
    """The content of `secrets.json`, by secret name."""

    secrets: dict[str, str]
    """The secrets that no keyring took."""
    services: dict[str, str]
    """The keyring service of each other secret, which still applies after the directory has moved."""


def get_secrets_path() -> Path:
    """Return the path of the secrets file."""
    return paths.get_config_directory() / "secrets.json"


def get_keyring_name() -> str | None:
    """Return the name of the system keyring, or None if there is none."""
    import keyring

    backend = keyring.get_keyring()
    return str(backend.name) if backend.priority >= 1 else None


def _get_own_service() -> str:
    return f"{_SHARED_SERVICE}-{hash_bytes(os.fsencode(paths.get_config_directory().resolve()), 12)}"


def get_secret(name: str) -> str | None:
    """Return the secret `name`, or None. May block on a keyring prompt: do not call on the UI thread."""
    stored_secrets = read_secrets_file()
    if name in stored_secrets.secrets:
        return stored_secrets.secrets[name]
    import keyring

    # Back ends raise errors of their own, such as those of D-Bus.
    with contextlib.suppress(Exception):
        if service := stored_secrets.services.get(name):
            return keyring.get_password(service, name)
        return keyring.get_password(_get_own_service(), name) or keyring.get_password(_SHARED_SERVICE, name)
    return None


def set_secret(name: str, secret: str | None) -> None:
    """Store `secret` under `name` for this state directory, or delete the entry if `secret` is None."""
    service = _write_to_keyring(name, secret)
    with _lock:
        old_secrets, new_secrets = read_secrets_file(), read_secrets_file()
        new_secrets.secrets.pop(name, None)
        new_secrets.services.pop(name, None)
        if service:
            new_secrets.services[name] = service
        elif secret is not None:
            new_secrets.secrets[name] = secret
        content = {
            "version": _FORMAT_VERSION,
            "secrets": new_secrets.secrets,
            "services": new_secrets.services,
        }
        try:
            if new_secrets != old_secrets:
                write_atomically(get_secrets_path(), json.dumps(content).encode())
        except OSError as error:
            raise UserError(f"Cannot save the password in {get_secrets_path()}: {error.strerror}") from None


def _write_to_keyring(name: str, secret: str | None) -> str | None:
    """Set or delete the entry, and return the service to read it from. None if no keyring holds it."""
    import keyring

    if not get_keyring_name():
        return None
    service = _get_own_service()
    if secret is None:
        # The shared entry belongs to the default directory. In others, `service` hides it.
        for entry_service in (service,) if paths.get_home_override() else (service, _SHARED_SERVICE):
            with contextlib.suppress(Exception):
                keyring.delete_password(entry_service, name)
        return service
    try:
        keyring.set_password(service, name, secret)
    except Exception as error:
        _log.warning(
            "The keyring refused %s (%s): it is in %s", name, type(error).__name__, get_secrets_path()
        )
        return None
    return service


def read_secrets_file() -> SecretsFile:
    """Return the content of the secrets file. Raises UserError if it is unreadable or of a newer version."""
    try:
        stored_secrets = json.loads(get_secrets_path().read_bytes())
        if stored_secrets["version"] > _FORMAT_VERSION:
            raise UserError(f"{get_secrets_path()} needs a newer LightAnomaly")
        return SecretsFile(dict(stored_secrets["secrets"]), dict(stored_secrets.get("services", {})))
    except FileNotFoundError:
        return SecretsFile({}, {})
    except (OSError, ValueError, LookupError, TypeError):
        raise UserError(
            f"{get_secrets_path()} cannot be read: remove it and enter the passwords again"
        ) from None
