"""SHA-256 digests of bytes and files. Stored identifiers and cache keys depend on the exact values."""

import hashlib
from functools import lru_cache
from pathlib import Path


def hash_bytes(content: bytes, digit_count: int = 64) -> str:
    """Return the first `digit_count` hexadecimal digits of the digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:digit_count]


def hash_file(path: Path) -> str:
    """Read the file and return the hexadecimal digest of its content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_file_cached(path: Path) -> str:
    """Return `hash_file(path)`, reading the file again only if its size or modification time has changed."""
    status = path.stat()
    return _hash_file_version(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=50_000)
def _hash_file_version(path: Path, _size_bytes: int, _modified_ns: int) -> str:
    return hash_file(path)
