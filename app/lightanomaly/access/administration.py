"""Adds, changes and removes operators, with permission checks and audit log entries."""

from lightanomaly.access.account_store import MAX_NAME_LENGTH, Account, normalize_name
from lightanomaly.access.control import AccessControl
from lightanomaly.access.password_hash import PasswordHash
from lightanomaly.access.permissions import Permission, Role
from lightanomaly.incidents.audit import NON_OPERATOR_ACTORS
from lightanomaly.utils.errors import UsageError


def add_operator(access: AccessControl, name: str, role: Role, password: str) -> Account:
    """Create an account and return it. The first one must be a supervisor."""
    actor = access.require_permission(Permission.MANAGE_OPERATORS).name
    name = " ".join(name.split())
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.replace("\u200c", "").isprintable()):
        raise UsageError(f"An operator's name has 1 to {MAX_NAME_LENGTH} printable characters")
    if access.accounts.find_account(name) or normalize_name(name) in map(normalize_name, NON_OPERATOR_ACTORS):
        raise UsageError(f"The name {name} is already in use")
    account = Account(name=name, role=role, password=PasswordHash.from_password(password))
    access.accounts.save_account(account)
    access.rate_limiter.reset_failures(name)
    access.write_log(actor, "added operator", name, role)
    return account


def change_operator(access: AccessControl, name: str, role: Role | None, password: str | None) -> None:
    """Replace an account's role, password or both. None leaves a value unchanged."""
    actor = access.require_permission(Permission.MANAGE_OPERATORS).name
    old = _require_account(access, name)
    password_hash = old.password if password is None else PasswordHash.from_password(password)
    new = Account(name=old.name, role=role or old.role, password=password_hash)
    access.accounts.save_account(new)
    changes = [f"role: {old.role} → {new.role}"] if old.role != new.role else []
    if password is not None:
        access.rate_limiter.reset_failures(old.name)
        changes.append("new PIN or password")
    if changes:
        access.write_log(actor, "changed operator", old.name, "; ".join(changes))


def remove_operator(access: AccessControl, name: str) -> None:
    """Delete an account. Its entries in the audit log and its notes are kept."""
    actor = access.require_permission(Permission.MANAGE_OPERATORS).name
    account = _require_account(access, name)
    is_on_duty = access.operator == account
    access.accounts.remove_account(account.name)
    access.write_log(actor, "removed operator", account.name, account.role)
    if is_on_duty:
        access.sign_out()


def _require_account(access: AccessControl, name: str) -> Account:
    if not (account := access.accounts.find_account(name)):
        raise UsageError(f"There is no operator named {name}")
    return account
