"""Stores the TLS certificate fingerprint of each camera endpoint, pinned on first use."""

import json
import logging
import threading
from pathlib import Path
from typing import NamedTuple

from lightanomaly.settings import paths
from lightanomaly.settings.quarantine import quarantine_file
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.hashing import hash_bytes
from lightanomaly.utils.url import Url

TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
"""The default port of each TLS scheme."""
_FORMAT_VERSION = 1
_unsaved_pins: dict[Path, "CertificatePin"] = {}
"""Pins that could not be written, so that they still hold while the process runs."""
_quarantine_lock = threading.Lock()
_log = logging.getLogger(__name__)


class CertificatePin(NamedTuple):
    """The trusted certificate of one endpoint. Fingerprints are SHA-256 digests in hexadecimal."""

    endpoint: str
    """`host:port`."""
    fingerprint: str
    rejected_fingerprint: str = ""
    """Of a different certificate that the endpoint presents now, if any."""

    def describe_change(self) -> str:
        """Return the trusted and the rejected fingerprint, for the audit log."""
        return f"SHA-256: {self.fingerprint} → {self.rejected_fingerprint}"


def get_endpoint(url: Url) -> str:
    """Return the `host:port` of a TLS URL, or an empty string for any other scheme."""
    return f"{url.host}:{url.port or TLS_PORTS[url.scheme]}" if url.scheme in TLS_PORTS else ""


def _get_pin_directory() -> Path:
    return paths.get_data_directory() / "certificates"


def _get_pin_path(endpoint: str) -> Path:
    """Return a path for each endpoint, so that shard processes do not overwrite each other's pins."""
    return _get_pin_directory() / f"{hash_bytes(endpoint.encode(), 24)}.json"


def _serialize_pin(pin: CertificatePin) -> dict[str, object]:
    return {
        "version": _FORMAT_VERSION,
        "endpoint": pin.endpoint,
        "sha256": pin.fingerprint,
        "rejected_sha256": pin.rejected_fingerprint,
        "checksum": hash_bytes(" ".join(pin).encode(), 12),
    }


def _read_pin_file(path: Path) -> CertificatePin | None:
    """Return the pin in `path`. A damaged file counts as absent, so that it cannot stop monitoring."""
    try:
        fields = json.loads(path.read_bytes())
        pin = CertificatePin(fields["endpoint"], fields["sha256"], fields["rejected_sha256"])
        if fields["checksum"] == _serialize_pin(pin)["checksum"]:
            return pin
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return None


def list_pin_paths() -> list[Path]:
    """Return the paths of all pin files, valid or not."""
    return sorted(_get_pin_directory().glob("*.json"))


def find_pin_damage(path: Path) -> str | None:
    """Return why the pin file at `path` is unusable, or None if it is valid or absent."""
    return "it cannot be read, or fails its checksum" if path.exists() and not _read_pin_file(path) else None


def quarantine_damaged_pin(path: Path, endpoint: str = "a camera") -> None:
    """Move the file at `path` to quarantine if it is damaged, which raises a fault. Raises OSError."""
    with _quarantine_lock:
        if find_pin_damage(path):
            quarantine_file(
                path,
                f"The pinned certificate of {endpoint} was damaged, so the next one is trusted unchecked. "
                "Compare the output of `lightanomaly certificates` with the camera's own fingerprint",
            )


def load_pin(endpoint: str) -> CertificatePin | None:
    """Return the pin of `endpoint`, or None before its first use."""
    path = _get_pin_path(endpoint)
    return _unsaved_pins.get(path) or _read_pin_file(path)


def list_pins() -> list[CertificatePin]:
    """Return all stored pins, sorted by endpoint."""
    return sorted(filter(None, map(_read_pin_file, list_pin_paths())))


def save_pin(pin: CertificatePin) -> bool:
    """Store `pin`. If the disk refuses it, keep it in memory and return False."""
    path = _get_pin_path(pin.endpoint)
    try:
        quarantine_damaged_pin(path, pin.endpoint)
        write_atomically(path, json.dumps(_serialize_pin(pin)).encode())
    except OSError as error:
        _log.warning("Cannot save the certificate of %s in %s: %s", pin.endpoint, path, error.strerror)
        _unsaved_pins[path] = pin
        return False
    _unsaved_pins.pop(path, None)
    return True


def accept_certificate(pin: CertificatePin) -> None:
    """Trust the rejected certificate of `pin` in place of the pinned one. Raises UserError."""
    if not save_pin(CertificatePin(pin.endpoint, pin.rejected_fingerprint)):
        raise UserError(f"Cannot save the certificate of {pin.endpoint} in {_get_pin_directory()}")
