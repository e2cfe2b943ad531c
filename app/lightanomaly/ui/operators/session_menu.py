"""The button that shows who is on duty, with the menu and prompts that change the session."""

from collections.abc import Callable

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu, QToolButton, QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.incidents.audit import ANONYMOUS_ACTOR, HANDED_OVER
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.operators.accounts_dialog import AccountsDialog
from lightanomaly.ui.operators.handover_dialog import HandoverDialog, format_handover_note
from lightanomaly.ui.operators.sign_in_dialog import SignInDialog
from lightanomaly.ui.theme import get_icon
from lightanomaly.ui.widgets.controls import add_action
from lightanomaly.ui.widgets.dialogs import SavingDialog, open_dialog
from lightanomaly.ui.widgets.text import escape_mnemonics
from lightanomaly.ui.workers import (
    BackgroundWorker,
    get_current_worker,
    get_pending_workers,
    run_in_background,
)
from lightanomaly.utils.errors import UserError


class SessionMenu(QToolButton):
    """Adds the Shift menu to `window`, and shows the operator in the corner of its menu bar."""

    _denied = Signal(object, object)

    def __init__(self, context: AppContext, window: QMainWindow) -> None:
        super().__init__()
        self._context, self._access, self._window = context, context.access, window
        self._prompt: SignInDialog | None = None
        self._approval_parents: list[QWidget] | None = None
        """The window and dialogs that were open before the active approval; None without an approval."""
        self._unrelated_workers: set[BackgroundWorker] = set()
        """The workers that were started before the active approval, and so do not prolong it."""
        menu_bar = window.menuBar()
        menu = QMenu("&Shift", menu_bar)
        menu_bar.insertMenu(menu_bar.actions()[-1], menu)
        add_action(menu, "&Handover…", self.open_handover)
        add_action(menu, "Shift &report…", self.open_shift_report)
        menu.addSeparator()
        self._sign_in_action = add_action(menu, "Sign &in…", self.open_sign_in)
        self._sign_out_action = add_action(menu, "Sign &out", self._access.sign_out)
        menu.addSeparator()
        add_action(menu, "O&perators…", self.open_accounts)
        menu.aboutToShow.connect(self._update_actions)
        self.setProperty("role", "flat")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setStyleSheet("QToolButton { padding: 2px 12px; min-height: 0; }")
        self.clicked.connect(
            lambda: (
                menu.popup(self.mapToGlobal(self.rect().bottomLeft()))
                if self._access.operator
                else self.open_sign_in()
            )
        )
        menu_bar.setCornerWidget(self)
        context.permission_requested.connect(self._prompt_for_permission)
        context.state_changed.connect(self._update_session)
        # Queued, because a denial on a worker thread must open its prompt on the GUI thread.
        self._denied.connect(self._on_denied, Qt.ConnectionType.QueuedConnection)
        self._access.on_denied = lambda permission: self._denied.emit(permission, get_current_worker())

    def open_sign_in(self) -> None:
        """Open the sign-in dialog. The new operator is shown the last handover's note."""
        self._prompt_for_permission(Permission.OPERATE, self._show_last_handover)

    def open_handover(self) -> None:
        """Open the handover dialog. Completing it signs the operator out, and prompts the next one."""
        dialog = HandoverDialog(self._context, self._window)
        dialog.accepted.connect(self._end_shift)
        open_dialog(dialog)

    def open_shift_report(self) -> None:
        """Open the shift report dialog."""
        from lightanomaly.ui.review.report_dialog import ReportDialog
        from lightanomaly.ui.review.service import get_review_service

        try:
            open_dialog(ReportDialog(get_review_service(self._context), self._window))
        except UserError as error:
            self._context.show_error(str(error))

    def open_accounts(self) -> None:
        """Open the list of operators."""
        self._context.run_with_permission(
            Permission.MANAGE_OPERATORS, lambda: open_dialog(AccountsDialog(self._access, self._window))
        )

    def _end_shift(self) -> None:
        self._access.sign_out()
        self._show_last_handover()
        if self._access.accounts.has_accounts:
            self.open_sign_in()

    def _show_last_handover(self) -> None:
        history = self._context.local_engine.history
        run_in_background(
            self,
            lambda: [format_handover_note(entry) for entry in history.list_log_entries(1, [HANDED_OVER])],
            lambda texts: self._context.show_message(texts[0]) if texts else None,
        )

    def _on_denied(self, permission: Permission, worker: BackgroundWorker | None) -> None:
        """Retry a denied save or worker after an approval. `AppContext` retries the GUI thread's actions."""
        if isinstance(dialog := QApplication.activeModalWidget(), SavingDialog):
            self._prompt_for_permission(permission, dialog.retry_save)
        elif worker:
            self._prompt_for_permission(permission, worker.retry_function)

    def _prompt_for_permission(self, permission: Permission, on_granted: Callable[[], object]) -> None:
        if self._prompt or not self._window.isVisible():
            return
        parent = QApplication.activeModalWidget() or self._window
        try:
            self._prompt = prompt = SignInDialog(self._access, parent, permission)
        except UserError as error:
            self._context.show_error(str(error))
            return

        def on_finished(is_accepted: int) -> None:
            self._prompt = None
            if not (is_accepted and (account := prompt.account)):
                return
            if permission.is_granted_to("guard"):
                self._access.start_session(account)
            else:
                self._access.grant_approval(account, permission)
            self._unrelated_workers = get_pending_workers()
            on_granted()
            if account != self._access.operator:
                self._approval_parents = [self._window, parent]

        prompt.finished.connect(on_finished)
        open_dialog(prompt)

    def _update_actions(self) -> None:
        self._sign_in_action.setVisible(self._access.accounts.has_accounts)
        self._sign_out_action.setVisible(self._access.operator is not None)

    def _update_session(self) -> None:
        """End an approval once its action is complete, and show the operator's name."""
        front_widget = QApplication.activeModalWidget() or self._window
        is_pending = bool(get_pending_workers() - self._unrelated_workers)
        if front_widget in (self._approval_parents or ()) and not is_pending:
            self._approval_parents, self._unrelated_workers = None, set()
            self._access.end_approval()
        has_accounts, operator = self._access.accounts.has_accounts, self._access.operator
        text = f" {escape_mnemonics(operator.name)} · {operator.role}" if operator else f" {ANONYMOUS_ACTOR}"
        if text != self.text() or has_accounts == self.isHidden():
            self.setText(text)
            self.setIcon(get_icon("shield") if operator else get_icon("lock", "warning"))
            self.setVisible(has_accounts)
            self._window.menuBar().setCornerWidget(self)  # Lays the menu bar out for the new width.
