"""Confirmation dialog for deleting an incident, a verdict or a mark, and optionally its feedback clip."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QCheckBox, QMessageBox, QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.incidents.audit import DELETED, OUTCOME_NAMES
from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.commands import DeleteIncident
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.review.service import get_review_service
from lightanomaly.ui.widgets.dialogs import ask_confirmation
from lightanomaly.utils.errors import UserError


def confirm_deletion(
    context: AppContext,
    parent: QWidget,
    subject: Incident | RecordingEvent,
    on_deleted: Callable[[], object] | None = None,
    on_failed: Callable[[str], object] | None = None,
) -> QMessageBox:
    """Ask for confirmation, then delete `subject`. A scanned event loses only its verdict and note.

    Args:
        context: The application context.
        parent: Parent of the message box.
        subject: The incident or event to delete.
        on_deleted: Called after the deletion.
        on_failed: Called with the error message. Defaults to the window's error banner.
    """
    service = get_review_service(context)
    delete_copy_checkbox = QCheckBox("Also delete its copy in the folder that retraining learns from")
    delete_copy_checkbox.setChecked(True)

    def delete_subject(should_delete_copy: bool) -> None:
        try:
            if isinstance(subject, Incident):
                context.engine.send_command(DeleteIncident(incident_id=subject.id))
            else:
                service.library.delete_event(subject)
                noun = "mark" if subject.is_mark else "outcome"
                log_subject = f"{noun} of {subject.kind} in a recording of {subject.camera_name}"
                context.access.record_action(
                    DELETED, log_subject, OUTCOME_NAMES[subject.verdict], Permission.DELETE
                )
        except UserError as error:
            (on_failed or context.show_error)(str(error))
            return
        if should_delete_copy:
            service.feedback_sync.remove_event(subject.id)
        context.refresh_state()
        service.poll_changes()
        if on_deleted:
            on_deleted()

    if isinstance(subject, Incident):
        title, question = "Delete this incident?", "Its snapshot and clip are also deleted permanently."
    else:
        title = "Delete this mark?" if subject.is_mark else "Delete this outcome?"
        question = "The recording itself is not changed."
    is_transient = isinstance(subject, Incident) and not subject.live
    permission = Permission.OPERATE if is_transient else Permission.DELETE
    message_box = ask_confirmation(
        parent,
        title,
        question,
        "Delete",
        lambda: context.run_with_permission(
            permission, partial(delete_subject, delete_copy_checkbox.isChecked())
        ),
    )
    if service.feedback_sync.dataset.list_clips(subject.id):
        message_box.setCheckBox(delete_copy_checkbox)
    return message_box
