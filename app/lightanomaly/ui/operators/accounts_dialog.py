"""The dialogs that list, add, change and remove operators."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QComboBox, QDialog, QTreeWidgetItem, QWidget

from lightanomaly.access import administration
from lightanomaly.access.account_store import MAX_NAME_LENGTH, Account
from lightanomaly.access.control import AccessControl
from lightanomaly.access.password_hash import MIN_PASSWORD_LENGTH
from lightanomaly.access.permissions import Role
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_form,
    create_hbox,
    create_table,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.dialogs import SavingDialog, ask_confirmation, open_dialog
from lightanomaly.ui.widgets.text import Label
from lightanomaly.utils.errors import UserError

_DESCRIPTION = (
    "Guards handle alarms, write notes and export. Only supervisors delete, disarm, change settings or "
    "models, and quit. With no operators, anyone can do everything."
)
_ROLES: tuple[Role, ...] = ("guard", "supervisor")


class AccountsDialog(QDialog):
    """Lists the operators. Each edit applies immediately."""

    def __init__(self, access: AccessControl, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Operators")
        self._access = access
        self._accounts: tuple[Account, ...] = ()
        self.banner, self.table = Banner(), create_table("Name", "Role")
        self.table.setColumnWidth(0, 320)
        self.change_button = create_button("Change…", lambda: self._edit_account(self._get_selection()))
        self.remove_button = create_button("Remove…", self._confirm_removal, "delete", "danger")
        add_button = create_button("Add…", lambda: self._edit_account(None), "add")
        close_button = create_button("Close", self.accept)
        buttons = create_hbox(add_button, self.change_button, self.remove_button, None, close_button)
        header = Label("Operators", "heading"), Label(_DESCRIPTION, "muted", wrap=True)
        self.setLayout(create_vbox(*header, self.table, self.banner, buttons, spacing=10, margin=18))
        self.resize(560, 400)
        self._load_accounts()

    def _get_selection(self) -> Account:
        return self._accounts[max(0, self.table.currentIndex().row())]

    def _load_accounts(self) -> None:
        self.banner.clear_message()
        try:
            self._accounts = self._access.accounts.list_accounts()
        except UserError as error:
            self.banner.show_error(str(error))
        self.table.clear()
        for account in self._accounts:
            QTreeWidgetItem(self.table, [account.name, account.role.capitalize()])
        self.table.setCurrentIndex(self.table.model().index(0, 0))
        for button in (self.change_button, self.remove_button):
            button.setEnabled(bool(self._accounts))

    def _edit_account(self, account: Account | None) -> None:
        dialog = AccountDialog(self._access, self, account)
        dialog.accepted.connect(self._load_accounts)
        open_dialog(dialog)

    def _confirm_removal(self) -> None:
        name = self._get_selection().name
        question = (
            "Their notes and their entries in the log are kept."
            if len(self._accounts) > 1
            else "With no operators, anyone can delete, disarm and change settings."
        )
        ask_confirmation(self, f"Remove {name}?", question, "Remove", lambda: self._remove_account(name))

    def _remove_account(self, name: str) -> None:
        try:
            administration.remove_operator(self._access, name)
        except UserError as error:
            self.banner.show_error(str(error))
        else:
            self._load_accounts()


class AccountDialog(SavingDialog):
    """Edits `account`, or adds one. The first account is a supervisor, who is then signed in."""

    def __init__(self, access: AccessControl, parent: QWidget, account: Account | None) -> None:
        super().__init__(parent, "Change an operator" if account else "Add an operator", "Save")
        self._access, self._account = access, account
        self._is_first = not access.accounts.has_accounts
        self.name_field = create_text_field(account.name if account else "")
        self.name_field.setMaxLength(MAX_NAME_LENGTH)
        self.name_field.setEnabled(account is None)
        self.role_combo = QComboBox()
        self.role_combo.addItems([role.capitalize() for role in _ROLES])
        self.role_combo.setCurrentIndex(_ROLES.index(account.role) if account else int(self._is_first))
        self.role_combo.setEnabled(not self._is_first)
        hint = "Unchanged" if account else f"At least {MIN_PASSWORD_LENGTH} characters"
        self.password_field = create_text_field("", hint, is_password=True)
        self.repeat_field = create_text_field(is_password=True)
        fields = create_form(
            ("Name", self.name_field),
            ("Role", self.role_combo),
            ("PIN or password", self.password_field),
            ("Repeat it", self.repeat_field),
        )
        self.setLayout(create_vbox(fields, self.banner, self.button_box, spacing=14, margin=18))
        self.setMinimumWidth(420)
        (self.password_field if account else self.name_field).setFocus()

    def create_save_task(self) -> Callable[[], object]:
        """Return the task that hashes the password and saves the account."""
        name, role = self.name_field.text(), _ROLES[self.role_combo.currentIndex()]
        if (password := self.password_field.text()) != self.repeat_field.text():
            raise UserError("The two PINs or passwords differ")
        if self._account:
            return partial(administration.change_operator, self._access, name, role, password or None)

        def add_operator() -> None:
            account = administration.add_operator(self._access, name, role, password)
            if self._is_first:
                self._access.start_session(account)

        return add_operator
