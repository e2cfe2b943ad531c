"""Salted scrypt hashes of PINs and passwords."""

import hashlib
import hmac
import secrets
import unicodedata
from typing import Literal, Self

from pydantic import Field

from lightanomaly.incidents.models import FrozenModel
from lightanomaly.utils.errors import UsageError

MIN_PASSWORD_LENGTH = 4
_COST = 2**16
"""The scrypt parameter N. With a block size of 8, one hash needs 64 MiB."""
_MAX_MEMORY_BYTES = 2**29


class PasswordHash(FrozenModel):
    """A hash with its parameters. Field names are stored keys."""

    algorithm: Literal["scrypt"] = "scrypt"
    cost: int = Field(ge=2, le=2**18)
    salt: str = Field(pattern=r"^[0-9a-f]{32}$", repr=False)
    digest: str = Field(pattern=r"^[0-9a-f]{64}$", repr=False)

    @classmethod
    def from_password(cls, password: str) -> Self:
        """Hash `password` with a new salt. Raises UsageError if it is too short."""
        if len(password) < MIN_PASSWORD_LENGTH:
            raise UsageError(f"A PIN or password needs at least {MIN_PASSWORD_LENGTH} characters")
        salt = secrets.token_hex(16)
        return cls(cost=_COST, salt=salt, digest=_compute_digest(password, salt, _COST))

    def matches_password(self, password: str) -> bool:
        """Return whether `password` has this hash. The comparison takes constant time."""
        return hmac.compare_digest(self.digest, _compute_digest(password, self.salt, self.cost))


def _compute_digest(password: str, salt: str, cost: int) -> str:
    data = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
    return hashlib.scrypt(
        data, salt=bytes.fromhex(salt), n=cost, r=8, p=1, maxmem=_MAX_MEMORY_BYTES, dklen=32
    ).hex()
