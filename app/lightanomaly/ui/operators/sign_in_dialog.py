"""The dialog in which an operator signs in, or a supervisor approves an action."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox, QWidget

from lightanomaly.access.account_store import Account
from lightanomaly.access.control import AccessControl
from lightanomaly.access.permissions import Permission
from lightanomaly.ui.widgets.controls import create_form, create_text_field, create_vbox
from lightanomaly.ui.widgets.dialogs import SavingDialog
from lightanomaly.ui.widgets.text import Label


class SignInDialog(SavingDialog):
    """Authenticates an operator who has `permission`. The caller changes the session on acceptance."""

    def __init__(self, access: AccessControl, parent: QWidget, permission: Permission) -> None:
        """Build the dialog. Raises UserError if the accounts cannot be read."""
        accounts = access.accounts.list_accounts()
        is_approval = not permission.is_granted_to("guard")
        title, action_text = ("Supervisor's approval", "Approve") if is_approval else ("Sign in", "Sign in")
        super().__init__(parent, title, action_text)
        self._access = access
        self.account: Account | None = None
        self.name_combo = QComboBox()
        self.name_combo.addItems([item.name for item in accounts if permission.is_granted_to(item.role)])
        self.name_combo.setCurrentText(access.operator_name)
        self.password_field = create_text_field(is_password=True)
        self.name_combo.activated.connect(lambda: self.password_field.setFocus())
        explanation = (
            "Cameras are watched and alarms sound whether or not anyone is signed in."
            if permission is Permission.OPERATE
            else f"{permission.describe_requirement()}."
        )
        header = Label(title, "heading"), Label(explanation, "muted", wrap=True)
        fields = create_form(("Name", self.name_combo), ("PIN or password", self.password_field))
        self.setLayout(create_vbox(*header, fields, self.banner, self.button_box, spacing=12, margin=18))
        self.setMinimumWidth(420)
        self.password_field.setFocus()

    def create_save_task(self) -> Callable[[], object]:
        """Return the task that checks the password."""
        name, password = self.name_combo.currentText(), self.password_field.text()
        self.password_field.clear()

        def authenticate_operator() -> None:
            self.account = self._access.authenticate_operator(name, password)

        return authenticate_operator
