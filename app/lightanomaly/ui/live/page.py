"""The Live page."""

from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QHBoxLayout, QMenu, QStackedWidget, QWidget

from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.alarm_groups import get_group_key
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import VERDICT_LABELS
from lightanomaly.ui.live.alarm_list import AlarmListPanel
from lightanomaly.ui.live.alarm_replay import AlarmReplay
from lightanomaly.ui.live.camera_grid import TILES_PER_PAGE, CameraGrid
from lightanomaly.ui.live.camera_menu import populate_camera_menu
from lightanomaly.ui.live.detail import CameraDetailView
from lightanomaly.ui.live.recommendation_card import RecommendationCard
from lightanomaly.ui.live.welcome import WelcomeWidget
from lightanomaly.ui.widgets.controls import (
    add_shortcut,
    create_button,
    create_hbox,
    create_icon_button,
    create_text_field,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.text import Label


def _get_promotion_key(alarm: Incident | None) -> object:
    """Return a key that changes with the alarm's group, and with each repeat of the highest priority."""
    return alarm and (get_group_key(alarm), alarm.effective_priority == "highest" and alarm.id)


class LivePage(QWidget):
    """Shows the welcome screen, the camera grid or the detail view, beside the alarm list."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        self.selected_camera_id = ""
        """The camera in the detail view; empty for the grid."""
        self._promoted_key: object = None
        """Identifies the alarm whose camera was last brought forward."""
        self.welcome, self.grid, self.detail = (
            WelcomeWidget(context),
            CameraGrid(context),
            CameraDetailView(context),
        )
        self.alarm_list, self.recommendation_card = AlarmListPanel(context), RecommendationCard(context)
        self.alarm_list.body_layout.addWidget(self.recommendation_card)
        self.grid.replay = self.grid_replay = AlarmReplay(context)
        self.grid_replay.setParent(self.grid)
        self.grid_replay.hide()
        for number, verdict in enumerate(VERDICT_LABELS, 1):
            set_verdict = partial(context.alarm_selection.resolve_selection, verdict)
            add_shortcut(self, str(number), set_verdict).setAutoRepeat(False)
        self._menu = QMenu(self)
        self._grid_page = wrap_in_widget(
            create_vbox(self._create_grid_header(), self.grid, stretch_item=self.grid)
        )
        self._views = QStackedWidget()
        self._views.setContentsMargins(10, 10, 10, 10)
        for view in (self.welcome, self._grid_page, self.detail):
            self._views.addWidget(view)
        self.setLayout(create_hbox(self._views, self.alarm_list, spacing=0, stretch_item=self._views))
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.grid.camera_selected.connect(self.show_camera)
        self.grid.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.grid.customContextMenuRequested.connect(self._show_context_menu)
        self.detail.grid_requested.connect(self.return_to_grid)
        context.state_changed.connect(self._on_state_changed)

    def show_camera(self, camera_id: str) -> None:
        """Show `camera_id` in the detail view and select its most urgent alarm. Empty shows the grid."""
        selection = self._context.alarm_selection
        self.selected_camera_id = camera_id
        self.setFocus()
        if camera_id and not ((alarm := selection.current_incident) and alarm.camera_id == camera_id):
            alarms = self._context.get_camera_alarms(camera_id)
            alarm = alarms[0] if alarms else selection.first_group.newest if selection.first_group else None
            self._promoted_key = _get_promotion_key(alarm)
            selection.select_groups([get_group_key(item) for item in alarms[:1]])
        self._on_state_changed(self._context.state)

    def go_back(self) -> bool:
        """Close the rewind, or else deselect and return to the grid. Return whether any applied."""
        if self.detail.rewind_panel.isVisible():
            self.detail.rewind_panel.close_panel()
            return True
        selection = self._context.alarm_selection
        if has_selection := self.isVisible() and bool(selection.selected_keys):
            selection.select_groups([])
        return self.return_to_grid() or has_selection

    def return_to_grid(self) -> bool:
        """Switch from the detail view to the grid. Return False if there is no grid to return to."""
        if is_leaving_detail := self.detail.isVisible() and len(self._context.cameras) > 1:
            self.show_camera("")
        return is_leaving_detail

    def _create_grid_header(self) -> QHBoxLayout:
        self._page_label = Label(role="muted")
        previous_button = create_icon_button(
            "previous", "Previous cameras (Page Up)", lambda: self.grid.change_page(-1)
        )
        next_button = create_icon_button("next", "Next cameras (Page Down)", lambda: self.grid.change_page(1))
        self.search_field = create_text_field(placeholder="Find a camera or machine")
        self.search_field.setFixedWidth(200)
        self.search_field.setClearButtonEnabled(True)
        self.search_field.textChanged.connect(self.grid.set_filter)
        self.search_field.returnPressed.connect(self.setFocus)
        self.pager = wrap_in_widget(
            create_hbox(previous_button, self._page_label, next_button, 8, self.search_field, spacing=2)
        )
        add_shortcut(self.pager, "PgUp", previous_button.click)
        add_shortcut(self.pager, "PgDown", next_button.click)
        return create_hbox(
            Label("Cameras", "heading"),
            self.pager,
            None,
            create_button("Add a camera", self._context.add_camera_requested.emit, "add"),
            create_button("Open a file", self._context.open_file_requested.emit, "folder"),
            create_icon_button("fullscreen", "Full screen (F11)", self._context.full_screen_requested.emit),
        )

    def _on_state_changed(self, state: EngineState) -> None:
        cameras = self._context.cameras
        alarm = self._promote_alarming_camera()
        is_enlarged = alarm and alarm.camera_id == self.grid.enlarged_camera_id
        replayed_alarm = alarm if alarm and alarm.live and is_enlarged else None
        self.alarm_list.apply_state(state)
        self.recommendation_card.apply_state(state)
        if camera := (state.cameras[0] if len(cameras) == 1 else cameras.get(self.selected_camera_id)):
            alarm = self._context.alarm_selection.current_incident
            self.detail.replay.show_incident(
                alarm if alarm and alarm.live and alarm.camera_id == camera.id else None
            )
            self.detail.show_camera(camera)
            self._views.setCurrentWidget(self.detail)
        elif cameras:
            self.grid_replay.show_incident(replayed_alarm)
            self.grid.update_tiles()
            self.pager.setVisible(len(cameras) > TILES_PER_PAGE or bool(self.search_field.text()))
            self._page_label.setText(f"{self.grid.page_index + 1} of {self.grid.page_count}")
            self._views.setCurrentWidget(self._grid_page)
        else:
            self._views.setCurrentWidget(self.welcome)

    def _promote_alarming_camera(self) -> Incident | None:
        """Enlarge the camera of the current alarm, which is returned. The detail view follows it once."""
        selection = self._context.alarm_selection
        alarm = selection.current_incident
        is_enabled = self._context.settings.current.window.come_forward or selection.selected_keys
        if not (alarm and is_enabled and alarm.camera_id in self._context.cameras):
            alarm = None
        self.grid.request_enlarged_camera(alarm.camera_id if alarm else "")
        previous_key, self._promoted_key = self._promoted_key, _get_promotion_key(alarm)
        if alarm and self._promoted_key != previous_key and self.selected_camera_id in self._context.cameras:
            self.selected_camera_id = alarm.camera_id
        return alarm

    def _show_context_menu(self, point: QPoint) -> None:
        if camera := self._context.cameras.get(self.grid.find_clicked_camera_id(point)):
            populate_camera_menu(self._menu, self._context, camera, self)
            self._menu.popup(self.grid.mapToGlobal(point))
