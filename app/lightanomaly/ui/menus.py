"""The menu bar and the window-wide shortcuts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QMainWindow, QMenu, QWidget

from lightanomaly import __version__
from lightanomaly.settings import paths
from lightanomaly.ui.pages import PAGES
from lightanomaly.ui.source_opener import SourceOpener
from lightanomaly.ui.widgets.controls import add_action, add_shortcut, create_form
from lightanomaly.ui.widgets.dialogs import open_dialog, show_message_box
from lightanomaly.ui.widgets.text import Label

_SHORTCUT_DESCRIPTIONS = {
    "A or F9": "Acknowledge the alarm that you are viewing. Only F9 works while you type",
    "1, 2 and 3": "Classify it as genuine, false alarm or unsure, and go to the next",
    "Ctrl+M": "Mute for a while, or end the mute",
    "R": "Rewind the camera, or go back to live",
    "Esc": "Clear the selection, go back to the wall, then out of full screen",
    "F11": "Full screen",
    "Space or K": "Play or pause",
    "← and →": "5 seconds back or forward; a minute with Shift",
    ", and .": "One frame back or forward",
    "[ and ]": "Slower or faster",
    "Home and End": "The start or the end of a file",
}


@dataclass(frozen=True, kw_only=True)
class MenuCallbacks:
    """The window's handlers for menu items and shortcuts."""

    add_camera: Callable[[], object]
    add_recorder: Callable[[], object]
    open_camera_table: Callable[[], object]
    open_retrain_dialog: Callable[[], object]
    open_preferences: Callable[[], object]
    start_backup: Callable[[], object]
    start_restore: Callable[[], object]
    show_page: Callable[[str], object]
    toggle_full_screen: Callable[[], object]
    toggle_second_wall: Callable[[], object]
    go_back: Callable[[], object]
    acknowledge_alarm: Callable[[], object]
    toggle_mute: Callable[[], object]
    raise_test_alarm: Callable[[], object]


def build_menus(window: QMainWindow, opener: SourceOpener, callbacks: MenuCallbacks) -> None:
    """Populate the menu bar of `window`, and install its shortcuts."""

    def add_menu_item(menu: QMenu, text: str, on_triggered: Callable[[], object], keys: str = "") -> QAction:
        action = add_action(menu, text, on_triggered)
        action.setShortcut(keys)
        action.setAutoRepeat(False)
        # Also add it to the window, so that the shortcut works in full screen, where the menu bar is hidden.
        window.addAction(action)
        return action

    menu_bar = window.menuBar()
    file_menu = menu_bar.addMenu("&File")
    add_menu_item(file_menu, "Add a &camera…", callbacks.add_camera, "Ctrl+N")
    add_menu_item(file_menu, "&Add a recorder…", callbacks.add_recorder)
    add_menu_item(file_menu, "Ca&meras…", callbacks.open_camera_table, "Ctrl+T")
    file_menu.addSeparator()
    add_menu_item(file_menu, "&Open files…", opener.choose_files, "Ctrl+O")
    add_menu_item(file_menu, "Open a &stream…", opener.prompt_for_url, "Ctrl+U")
    recent_menu = file_menu.addMenu("Open &recent")
    recent_menu.aboutToShow.connect(lambda: opener.populate_recent_menu(recent_menu))
    add_menu_item(file_menu, "Play the &demo", opener.open_demo)
    file_menu.addSeparator()
    add_menu_item(file_menu, "&Back up…", callbacks.start_backup)
    add_menu_item(file_menu, "R&estore…", callbacks.start_restore)
    file_menu.addSeparator()
    add_menu_item(file_menu, "Re&train…", callbacks.open_retrain_dialog)
    add_menu_item(file_menu, "&Preferences…", callbacks.open_preferences, "Ctrl+,")
    add_menu_item(file_menu, "&Quit", window.close, "Ctrl+Q")

    view_menu = menu_bar.addMenu("&View")
    for number, name in enumerate(PAGES, 1):
        add_menu_item(view_menu, name, partial(callbacks.show_page, name), f"Ctrl+{number}")
    view_menu.addSeparator()
    add_menu_item(view_menu, "&Full screen", callbacks.toggle_full_screen, "F11")
    add_menu_item(view_menu, "&Wall on a second monitor", callbacks.toggle_second_wall)
    add_shortcut(window, "Esc", callbacks.go_back)

    alarms_menu = menu_bar.addMenu("&Alarms")
    add_menu_item(alarms_menu, "&Acknowledge\tA", callbacks.acknowledge_alarm)
    add_menu_item(alarms_menu, "&Mute or unmute", callbacks.toggle_mute, "Ctrl+M")
    add_menu_item(alarms_menu, "&Test alarm", callbacks.raise_test_alarm)

    help_menu = menu_bar.addMenu("&Help")
    add_menu_item(help_menu, "&Keys", lambda: _show_shortcuts(window), "F1")
    add_menu_item(help_menu, "&About", lambda: _show_about_dialog(window))


def _show_shortcuts(parent: QWidget) -> None:
    dialog = QDialog(parent)
    dialog.setWindowTitle("Keys")
    dialog.setLayout(
        create_form(
            *((keys, Label(description, "muted")) for keys, description in _SHORTCUT_DESCRIPTIONS.items())
        )
    )
    dialog.setContentsMargins(24, 20, 24, 20)
    open_dialog(dialog)


def _show_about_dialog(parent: QWidget) -> None:
    directories = (
        f"Settings: {paths.get_config_directory()}\n"
        f"Incidents: {paths.get_data_directory()}\n"
        f"Logs: {paths.get_log_directory()}"
    )
    description = "Watches cameras and recordings for falls, violence and suspicious behaviour."
    show_message_box(
        parent, "About LightAnomaly", f"LightAnomaly {__version__}\n{description}\n\n{directories}"
    )
