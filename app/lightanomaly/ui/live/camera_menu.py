"""The context menu of a camera."""

from PySide6.QtWidgets import QMenu, QWidget

from lightanomaly.live.api.commands import AcceptView, SetArmed
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.removal import remove_camera
from lightanomaly.ui.cameras.snooze_menu import add_snooze_actions
from lightanomaly.ui.cameras.view_comparison import ViewComparisonDialog
from lightanomaly.ui.widgets.dialogs import open_dialog
from lightanomaly.ui.widgets.text import escape_mnemonics
from lightanomaly.vision.kinds import format_kind


def open_camera_settings(context: AppContext, camera: CameraSnapshot, parent: QWidget) -> None:
    """Open the settings dialog of `camera`. Its module is imported on first use, to shorten startup."""
    from lightanomaly.ui.cameras.settings_dialog import CameraSettingsDialog

    open_dialog(CameraSettingsDialog(context, camera, parent.window()))


def populate_camera_menu(menu: QMenu, context: AppContext, camera: CameraSnapshot, parent: QWidget) -> None:
    """Replace the contents of `menu` with the actions that apply to `camera`."""
    menu.clear()
    for stale_submenu in menu.findChildren(QMenu):
        stale_submenu.deleteLater()
    if camera.playback is None:
        for kind in camera.kind_duty:
            submenu = menu.addMenu(escape_mnemonics(f"Snooze {format_kind(kind)}"))
            add_snooze_actions(submenu, camera, kind, context.send_command)
        add_snooze_actions(menu.addMenu("Snooze every alarm type"), camera, None, context.send_command)
        menu.addSeparator()
        arm = SetArmed(camera_id=camera.id, armed=camera.duty == "disarmed")
        menu.addAction("Arm" if arm.armed else "Disarm", lambda: context.send_command(arm))
    if camera.state in ("covered", "moved") and not camera.node:
        accept = AcceptView(camera_id=camera.id)
        menu.addAction(
            "Accept this view as normal…",
            lambda: open_dialog(ViewComparisonDialog(context, camera, accept, parent.window())),
        )
    menu.addAction("Settings…", lambda: open_camera_settings(context, camera, parent))
    if not camera.node:
        menu.addAction(
            "Close" if camera.playback else "Remove…", lambda: remove_camera(context, camera, parent)
        )
