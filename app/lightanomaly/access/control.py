"""Decides every permission, and tracks who is signed in. Without accounts, everything is permitted."""

import contextlib
import getpass
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lightanomaly.access.account_store import Account, AccountStore
from lightanomaly.access.permissions import Permission, PermissionDeniedError, Role
from lightanomaly.access.rate_limit import SignInRateLimiter
from lightanomaly.incidents import audit
from lightanomaly.utils.errors import UserError

SUPERVISOR_TIMEOUT_S = 300.0
"""Supervisor permissions expire this long after their last use; an approval, after it was given."""


class Principal(NamedTuple):
    """Who performs an action. `role` is None for a user who has not signed in."""

    name: str
    role: Role | None = None


def get_default_operator_name(configured_name: str = "") -> str:
    """Return `configured_name`, or else the OS user name."""
    try:
        return configured_name or getpass.getuser()
    except (OSError, KeyError):
        return "operator"


class AccessControl:
    """The session of one window or command. Callable from any thread."""

    def __init__(
        self, state_directory: Path, write_log: audit.LogWriter, get_configured_name: Callable[[], str]
    ) -> None:
        """`get_configured_name` returns the `operator` setting, which names the user without accounts."""
        self.accounts = AccountStore(state_directory)
        self.rate_limiter = SignInRateLimiter(state_directory)
        self.write_log = write_log
        self.on_denied: Callable[[Permission], object] = lambda _: None
        """Called on the denied thread when this session's user lacks a permission."""
        self._get_configured_name = get_configured_name
        self._operator_name = self._supervisor_name = ""
        self._supervisor_deadline = 0.0

    @property
    def operator(self) -> Account | None:
        """The operator on duty, or None."""
        return self._find_account(self._operator_name)

    @property
    def active_supervisor(self) -> Account | None:
        """The supervisor whose sign-in or approval has not expired, or None."""
        is_expired = time.monotonic() >= self._supervisor_deadline
        account = None if is_expired else self._find_account(self._supervisor_name)
        return account if account and account.role == "supervisor" else None

    @property
    def anonymous_name(self) -> str:
        """The name in the audit log of a user who has not signed in."""
        if self.accounts.has_accounts:
            return audit.ANONYMOUS_ACTOR
        return get_default_operator_name(self._get_configured_name())

    @property
    def operator_name(self) -> str:
        """The name in the audit log of this session's user."""
        return self.get_principal(Permission.OPERATE).name

    def get_principal(self, permission: Permission) -> Principal:
        """Return who uses `permission` in this session: the operator on duty, or else an approver."""
        operator = self.operator
        if operator and permission.is_granted_to("guard"):
            return Principal(operator.name, "guard")
        if supervisor := self.active_supervisor:
            return Principal(supervisor.name, "supervisor")
        return Principal(operator.name, "guard") if operator else Principal(self.anonymous_name)

    def has_permission(self, permission: Permission, sender: Principal | None = None) -> bool:
        """Return whether `sender`, by default this session's user, has `permission`."""
        role = (sender or self.get_principal(permission)).role
        return permission.is_granted_to(role) or not self.accounts.has_accounts

    def require_permission(self, permission: Permission, sender: Principal | None = None) -> Principal:
        """Return the acting principal. If it lacks `permission`, log that and raise PermissionDeniedError.

        Args:
            sender: The user of another process or machine. None is this session's user.
        """
        principal = sender or self.get_principal(permission)
        if not self.has_permission(permission, principal):
            self.write_log(principal.name, audit.DENIED, permission.value, "")
            if not sender:
                self.on_denied(permission)
            raise PermissionDeniedError(permission)
        if not sender and principal == Principal(self._operator_name, "supervisor"):
            self._supervisor_deadline = time.monotonic() + SUPERVISOR_TIMEOUT_S
        return principal

    def record_action(
        self, action: str, subject: str = "", detail: str = "", permission: Permission = Permission.OPERATE
    ) -> None:
        """Append an entry to the audit log, in the name of whoever uses `permission`."""
        detail = detail.encode(errors="replace").decode()  # A file name may have surrogates.
        self.write_log(self.get_principal(permission).name, action, subject, detail)

    def authenticate_operator(self, name: str, password: str) -> Account:
        """Return the account if `password` is correct, without changing the session. Slow.

        Raises:
            UserError: The name or password is wrong, or there were too many failed attempts.
        """
        if account := self.accounts.find_account(name):
            self.rate_limiter.begin_attempt(account.name)
            if account.password.matches_password(password):
                self.rate_limiter.reset_failures(account.name)
                return account
        # An unknown name is not logged, because it may be a password typed into the wrong field.
        self.record_action("sign-in failed", account.name if account else "an unknown name")
        raise UserError("The name, or the PIN or password, is wrong")

    def start_session(self, account: Account, should_log: bool = True) -> None:
        """Put an authenticated operator on duty, in place of the previous one."""
        previous_name, self._operator_name = self._operator_name, account.name
        self._activate_supervisor(account)
        detail = f"{previous_name} → {account.name}" if previous_name not in ("", account.name) else ""
        if should_log:
            self.write_log(account.name, audit.SIGNED_IN, account.role, detail)

    def grant_approval(self, account: Account, permission: Permission) -> None:
        """Activate an authenticated supervisor's permissions. The operator on duty does not change."""
        if account.role != "supervisor":
            raise PermissionDeniedError(permission)
        self.write_log(account.name, "approved", permission.value, f"on duty: {self.operator_name}")
        self._activate_supervisor(account)

    def end_approval(self) -> None:
        """Let supervisor permissions expire now."""
        self._supervisor_deadline = 0.0

    def sign_out(self) -> None:
        """End the session. Monitoring continues."""
        if self._operator_name:
            self.write_log(self._operator_name, audit.SIGNED_OUT, "", "")
        self._operator_name = ""
        self.end_approval()

    def _activate_supervisor(self, account: Account) -> None:
        self._supervisor_name = account.name if account.role == "supervisor" else ""
        self._supervisor_deadline = time.monotonic() + SUPERVISOR_TIMEOUT_S

    def _find_account(self, name: str) -> Account | None:
        with contextlib.suppress(UserError):
            return self.accounts.find_account(name) if name else None
        return None
