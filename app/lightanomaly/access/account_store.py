"""Reads and edits `operators.json`, which the window and the command line share."""

import contextlib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import filelock
from pydantic import Field, ValidationError

from lightanomaly.access.password_hash import PasswordHash
from lightanomaly.access.permissions import Role
from lightanomaly.incidents.models import FrozenModel
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UsageError, UserError

MAX_NAME_LENGTH = 60
_LOCK_TIMEOUT_S = 10.0


class Account(FrozenModel):
    """One operator. Field names are stored keys."""

    name: str
    role: Role
    password: PasswordHash


class AccountFile(FrozenModel):
    """The content of `operators.json`."""

    version: Literal[1] = 1
    operators: tuple[Account, ...] = Field(min_length=1)


def normalize_name(name: str) -> str:
    """Return the key under which names that differ only in case, spacing or Unicode form are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class AccountStore:
    """The accounts of one state directory. Each call reads the file, so other processes' edits apply."""

    def __init__(self, state_directory: Path) -> None:
        self.path = state_directory / "operators.json"

    @property
    def has_accounts(self) -> bool:
        """Whether the file exists. An invalid file counts, so damage grants no permission."""
        try:
            self.path.lstat()
        except OSError as error:
            return not isinstance(error, FileNotFoundError | NotADirectoryError)
        return True

    def list_accounts(self) -> tuple[Account, ...]:
        """Return all accounts. Raises UserError if the file is unreadable, damaged or of a newer version."""
        try:
            return AccountFile.model_validate_json(self.path.read_bytes()).operators
        except FileNotFoundError:
            return ()
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}") from None
        except ValidationError:
            raise UserError(
                f"{self.path} is damaged or needs a newer LightAnomaly, so nobody can sign in. "
                "Copy it from a backup, or delete it and add the operators again"
            ) from None

    def find_account(self, name: str) -> Account | None:
        """Return the account named `name`, in any case, or None."""
        key = normalize_name(name)
        return next((item for item in self.list_accounts() if normalize_name(item.name) == key), None)

    def save_account(self, account: Account) -> None:
        """Add `account`, or replace the one with its name."""
        with self._edit_accounts() as accounts:
            accounts[normalize_name(account.name)] = account

    def remove_account(self, name: str) -> None:
        """Remove an account. Removing the only one deletes the file, which turns access control off."""
        with self._edit_accounts() as accounts:
            accounts.pop(normalize_name(name), None)

    @contextlib.contextmanager
    def _edit_accounts(self) -> Iterator[dict[str, Account]]:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with filelock.FileLock(self.path.with_suffix(".lock"), _LOCK_TIMEOUT_S):
                yield (accounts := {normalize_name(item.name): item for item in self.list_accounts()})
                if not accounts:
                    self.path.unlink(missing_ok=True)
                elif any(account.role == "supervisor" for account in accounts.values()):
                    content = AccountFile(operators=tuple(accounts.values())).model_dump_json(indent=1)
                    write_atomically(self.path, content.encode())
                else:
                    raise UsageError("At least one operator must be a supervisor")
        except OSError as error:
            raise UserError(f"Cannot save {self.path}: {error.strerror or error}") from None
