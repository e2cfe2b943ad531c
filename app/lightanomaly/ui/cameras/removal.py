"""Removal of a camera, shared by the camera menu, the detail view and the settings dialog."""

from PySide6.QtWidgets import QWidget

from lightanomaly.live.api.commands import RemoveCamera
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.dialogs import ask_confirmation


def remove_camera(context: AppContext, camera: CameraSnapshot, parent: QWidget) -> None:
    """Close a file immediately, or remove a live camera after confirmation."""
    command = RemoveCamera(camera_id=camera.id)
    if camera.playback:
        context.send_command(command)
    else:
        consequence = " Its settings and password are deleted; its incidents stay." if camera.saved else ""
        question = f"{camera.name} will no longer be watched.{consequence}"
        ask_confirmation(
            parent.window(), "Remove this camera?", question, "Remove", lambda: context.send_command(command)
        )
