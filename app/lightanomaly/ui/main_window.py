"""The main window."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QDialog, QMainWindow, QMessageBox

from lightanomaly.access.permissions import Permission
from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.commands import RaiseTestAlarm
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.alarm_groups import get_group_key
from lightanomaly.ui.alarms.bar import AlarmPopup
from lightanomaly.ui.alarms.faults import FaultBanner
from lightanomaly.ui.alarms.keys import AcknowledgeKeyRouter
from lightanomaly.ui.alarms.sound_player import AlarmSoundPlayer
from lightanomaly.ui.alarms.tray import TrayIconController
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import format_incident_title
from lightanomaly.ui.live.page import LivePage
from lightanomaly.ui.live.wall_window import WallWindow
from lightanomaly.ui.menus import MenuCallbacks, build_menus
from lightanomaly.ui.notice_bar import MessageOverlay, NoticeBar
from lightanomaly.ui.operators.session_menu import SessionMenu
from lightanomaly.ui.pages import PageStack
from lightanomaly.ui.source_opener import SourceOpener
from lightanomaly.ui.top_bar import TopBar
from lightanomaly.ui.weights_banner import WeightsBanner
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_hbox, create_vbox, wrap_in_widget
from lightanomaly.ui.widgets.dialogs import ask_confirmation, open_dialog
from lightanomaly.ui.widgets.text import format_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError

if TYPE_CHECKING:
    from lightanomaly.backup.restore import StagedRestore
    from lightanomaly.ui.retrain.dialog import RetrainDialog

_REVIEW_START_DELAY_MS = 1500
"""The review service starts this long after the window, so that its imports do not delay startup."""


class MainWindow(QMainWindow):
    """Hosts the pages between the top bar and the notice bar. Closing it does not stop the engine."""

    closed = Signal()

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.context = context
        context.setParent(self)
        self._is_close_confirmed = False
        self._is_closed = False
        self.staged_restore: StagedRestore | None = None
        """Set when the window closes for a restore, which its owner applies after stopping the engine."""
        self._close_dialog: QMessageBox | None = None
        self._retrain_dialog: RetrainDialog | None = None
        self.source_opener = SourceOpener(context, self)
        self.top_bar = TopBar(context)
        self.pages = PageStack(context, self.open_preferences)
        self.live_page = cast(LivePage, self.pages.show_page("Live"))
        self.limitations_banner, self.fault_banner = Banner(), FaultBanner(context)
        self.weights_banner = WeightsBanner()
        self.notice_bar = NoticeBar((self.fault_banner, self.limitations_banner, self.weights_banner))
        body = create_vbox(self.pages, self.notice_bar, spacing=0, stretch_item=self.pages)
        self.weights_banner.show_if_missing()
        content_layout = create_hbox(self.pages.navigation_rail, body, spacing=0, stretch_item=body)
        self.setCentralWidget(
            wrap_in_widget(create_vbox(self.top_bar, content_layout, spacing=0, stretch_item=content_layout))
        )
        self.message_banner = MessageOverlay(self.pages)
        self.wall_window = WallWindow(context, self)
        self._key_router = AcknowledgeKeyRouter(context, self, self.pages, self.live_page)
        self.sound_player = AlarmSoundPlayer(self)
        self.alarm_popup = AlarmPopup(context, self)
        self.tray = TrayIconController(context, self, self.restore_window)
        self._build_menus()
        self.session_menu = SessionMenu(context, self)
        self._connect_signals()
        self.setAcceptDrops(True)
        self.setMinimumSize(920, 470)
        geometry = QByteArray.fromBase64(context.settings.current.window.geometry.encode())
        if not self.restoreGeometry(geometry):
            self.resize(self.screen().availableSize().boundedTo(QSize(1560, 940)) * 0.94)
        self.live_page.setFocus()
        context.start()
        if not context.local_engine.is_files_only:
            QTimer.singleShot(_REVIEW_START_DELAY_MS, self, self._load_review)
            QTimer.singleShot(0, self, self.wall_window.restore_wall)

    def show_camera(self, camera_id: str) -> None:
        """Switch to the Live page and show `camera_id`, or the grid if it is empty."""
        self.pages.show_page("Live")
        self.live_page.show_camera(camera_id)

    def open_incident(self, incident: Incident) -> None:
        """Open the incident dialog."""
        from lightanomaly.ui.incidents.dialog import IncidentDialog

        open_dialog(IncidentDialog(self.context, incident, self))

    def add_camera(self) -> None:
        """Open the Add Camera dialog."""
        from lightanomaly.ui.cameras.add_dialog import AddCameraDialog

        self.context.run_with_permission(
            Permission.CHANGE_SETTINGS, lambda: open_dialog(AddCameraDialog(self.context, self))
        )

    def add_recorder(self) -> None:
        """Open the Add Recorder dialog."""
        from lightanomaly.ui.cameras.recorder_dialog import AddRecorderDialog

        self.context.run_with_permission(
            Permission.CHANGE_SETTINGS, lambda: open_dialog(AddRecorderDialog(self.context, self))
        )

    def open_camera_table(self) -> None:
        """Open the table of cameras."""
        from lightanomaly.ui.cameras.table_dialog import CameraTableDialog

        self.context.run_with_permission(
            Permission.CHANGE_SETTINGS, lambda: open_dialog(CameraTableDialog(self.context, self))
        )

    def open_preferences(self) -> None:
        """Open the Preferences dialog."""
        from lightanomaly.ui.preferences.dialog import PreferencesDialog

        self.context.run_with_permission(
            Permission.CHANGE_SETTINGS, lambda: open_dialog(PreferencesDialog(self.context, self))
        )

    def start_backup(self) -> None:
        """Open the dialogs that write a backup."""
        from lightanomaly.ui.backup_dialogs import start_backup

        self.context.run_with_permission(Permission.BACK_UP, lambda: start_backup(self.context, self))

    def start_restore(self) -> None:
        """Open the dialogs that stage a backup, and close the window once it is staged."""
        from lightanomaly.ui.backup_dialogs import start_restore

        def close_for_restore(staged_restore: "StagedRestore") -> None:
            self.staged_restore = staged_restore
            self.force_close()

        self.context.run_with_permission(
            Permission.BACK_UP, lambda: start_restore(self.context, self, close_for_restore)
        )

    def open_retrain_dialog(self, dataset_directory: Path | None = None) -> None:
        """Open or raise the Retrain dialog, optionally on `dataset_directory`."""
        from lightanomaly.ui.retrain.dialog import show_retrain_dialog

        def show_dialog() -> None:
            self._retrain_dialog = show_retrain_dialog(self.context, self, dataset_directory)

        self.context.run_with_permission(Permission.CHANGE_MODELS, show_dialog)

    def restore_window(self) -> None:
        """Unminimize, raise and activate the window."""
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()

    def toggle_full_screen(self) -> None:
        """Enter or leave full screen."""
        self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)

    def go_back(self) -> None:
        """Handle Esc: go back one step on the Live page, or else leave full screen."""
        if self.live_page.go_back():
            return
        if self.isFullScreen():
            self.toggle_full_screen()

    def force_close(self) -> None:
        """Close without asking for confirmation."""
        self._is_close_confirmed = True
        self.close()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.WindowStateChange:
            for component in (self.menuBar(), self.pages.navigation_rail, self.live_page.alarm_list):
                component.setVisible(not self.isFullScreen())
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        is_logging_out = cast(QGuiApplication, QGuiApplication.instance()).isSavingSession()
        if (warnings := self._list_close_warnings()) and not (self._is_close_confirmed or is_logging_out):
            event.ignore()
            self._confirm_close(warnings)
        elif not self._is_closed:
            self._is_closed = True
            geometry = self.saveGeometry().toBase64().toStdString()
            self.context.update_window_settings(
                lambda window: window.model_copy(update={"geometry": geometry})
            )
            self.context.stop()
            self.sound_player.stop()
            self.weights_banner.cancel_setup()
            self.pages.shut_down()
            self.tray.tray_icon.hide()
            for window in (self.alarm_popup, self.wall_window):
                window.hide()
                window.deleteLater()
            for dialog in self.findChildren(QDialog):
                dialog.reject()
            self.closed.emit()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls():
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        paths = [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]
        if any(path.is_dir() for path in paths) and self.pages.currentWidget() is self.live_page:
            self.pages.show_page("Review")
        if paths and (drop_handler := getattr(self.pages.currentWidget(), "handle_dropped_paths", None)):
            drop_handler(paths)
        else:
            self.source_opener.open_sources(
                [*paths, *(url.toString() for url in urls if not url.isLocalFile())]
            )
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def _build_menus(self) -> None:
        callbacks = MenuCallbacks(
            add_camera=self.add_camera,
            add_recorder=self.add_recorder,
            open_camera_table=self.open_camera_table,
            open_retrain_dialog=self.open_retrain_dialog,
            open_preferences=self.open_preferences,
            start_backup=self.start_backup,
            start_restore=self.start_restore,
            show_page=self.pages.show_page,
            toggle_full_screen=self.toggle_full_screen,
            go_back=self.go_back,
            toggle_second_wall=self.wall_window.toggle_wall,
            acknowledge_alarm=self._key_router.acknowledge_viewed_alarm,
            toggle_mute=self.top_bar.toggle_mute,
            raise_test_alarm=lambda: self.context.send_command(RaiseTestAlarm()),
        )
        build_menus(self, self.source_opener, callbacks)

    def _connect_signals(self) -> None:
        context = self.context
        context.state_changed.connect(self._on_state_changed)
        context.message_posted.connect(self.message_banner.show_message)
        context.message_posted.connect(self.message_banner.update_position)
        self.weights_banner.installed.connect(
            lambda: context.message_posted.emit("The verifier is installed, and now checks alarms.", "good")
        )
        context.page_requested.connect(self.pages.show_page)
        context.camera_requested.connect(self.show_camera)
        context.retrain_requested.connect(self.open_retrain_dialog)
        context.incident_requested.connect(self.open_incident)
        self.sound_player.audio_error_changed.connect(self.top_bar.show_audio_error)
        for alarm_bar in (self.top_bar.alarm_bar, self.alarm_popup.alarm_bar):
            alarm_bar.show_requested.connect(self._show_alarm)
            alarm_bar.key_pressed.connect(self._key_router.acknowledge_viewed_alarm)
        context.add_camera_requested.connect(self.add_camera)
        context.open_file_requested.connect(self.source_opener.choose_files)
        context.demo_requested.connect(self.source_opener.open_demo)
        context.full_screen_requested.connect(self.toggle_full_screen)

    def _load_review(self) -> None:
        """Start the review service, so that scans resume and verdicts sync even if Review is never opened."""
        if not self._is_closed:
            run_in_background(
                self, lambda: import_module("lightanomaly.review.scanning.scanner"), self._start_review
            )

    def _start_review(self, _: object) -> None:
        from lightanomaly.ui.review.service import get_review_service

        try:
            if not self._is_closed:
                get_review_service(self.context)
        except UserError as error:
            self.context.show_error(str(error))

    def _on_state_changed(self, state: EngineState) -> None:
        for component in (self.sound_player, self.top_bar, self.alarm_popup, self.fault_banner, self.tray):
            component.apply_state(state)
        self.weights_banner.refresh_status()
        self.notice_bar.update_current_banner()
        key, alarm = self._key_router.get_banner_key(), self.top_bar.alarm_bar.current_alarm
        self.top_bar.alarm_bar.show_key(key)
        self.alarm_popup.alarm_bar.show_key(key)
        self.setWindowTitle(
            f"ALARM: {format_incident_title(alarm)} - LightAnomaly" if alarm else "LightAnomaly"
        )

    def _show_alarm(self, incident: Incident) -> None:
        self.restore_window()
        if incident.camera_id in self.context.cameras:
            self.show_camera(incident.camera_id)
            self.context.alarm_selection.select_groups([get_group_key(incident)])
        elif incident.live:
            self.open_incident(incident)

    def _list_close_warnings(self) -> list[str]:
        """Return one sentence for each activity that closing would interrupt."""
        cameras, warnings = self.context.state.cameras, []
        if armed_count := sum(c.playback is None and not c.node and c.duty != "disarmed" for c in cameras):
            warnings.append(
                f"{format_count(armed_count, 'camera')} will not be watched, and no alarm will sound."
            )
        if any(camera.node for camera in cameras):
            warnings.append("The other machines go on watching, but their alarms will not sound here.")
        if self._retrain_dialog and self._retrain_dialog.job:
            warnings.append("The model that is being retrained will be lost.")
        return warnings

    def _confirm_close(self, warnings: list[str]) -> None:
        if not self._close_dialog:
            self._close_dialog = ask_confirmation(
                self,
                "Close LightAnomaly?",
                " ".join(warnings),
                "Stop and close",
                lambda: self.context.run_with_permission(Permission.QUIT, self.force_close),
            )
            self._close_dialog.finished.connect(lambda: setattr(self, "_close_dialog", None))
