"""Roles, and the permissions that each one has."""

from enum import Enum
from typing import Literal

from lightanomaly.utils.errors import UserError

Role = Literal["guard", "supervisor"]


class Permission(Enum):
    """A class of actions. The value completes the sentence "A supervisor must sign in to ..."."""

    OPERATE = "handle alarms"
    EXPORT = "export evidence"
    DELETE = "delete a record"
    UNPROTECT = "unlock an incident, or change another operator's outcome from Genuine"
    DISARM = "disarm a camera"
    CHANGE_SETTINGS = "change settings"
    CHANGE_MODELS = "change models"
    MANAGE_OPERATORS = "manage operators"
    BACK_UP = "back up or restore"
    QUIT = "stop watching"

    def is_granted_to(self, role: Role | None) -> bool:
        """Return whether `role` has this permission. None is a user who has not signed in."""
        if self is Permission.OPERATE:
            return True
        return role is not None if self is Permission.EXPORT else role == "supervisor"

    def describe_requirement(self) -> str:
        """Return a sentence that says who must sign in."""
        subject = "An operator" if self.is_granted_to("guard") else "A supervisor"
        return f"{subject} must sign in to {self.value}"


class PermissionDeniedError(UserError):
    """The user lacks `permission`."""

    def __init__(self, permission: Permission) -> None:
        super().__init__(permission.describe_requirement())
        self.permission = permission
