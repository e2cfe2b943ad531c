"""The empty state of the Live page."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QWidget

from lightanomaly.live.api.commands import RaiseTestAlarm
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import PLACEMENT_HELP_TEXT
from lightanomaly.ui.theme import load_app_icon, render_icon
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_hbox,
    create_vbox,
    wrap_in_card,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.text import Label


def _create_centered_label(text: str, role: str) -> Label:
    label = Label(text, role, wrap=True)
    label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
    return label


class WelcomeWidget(QWidget):
    """Offers to add a camera, open a file or play the demo while no source is open."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        logo = _create_centered_label("", "")
        logo.setPixmap(load_app_icon().pixmap(56, 56))
        self.add_camera_button = self._create_action_button(
            "camera", "Add a camera", "A network camera or a webcam"
        )
        self.open_file_button = self._create_action_button(
            "folder", "Open a file", "Or drop a video on this window"
        )
        self.demo_button = self._create_action_button(
            "play", "Play the demo", "A drawn figure walks and falls"
        )
        self.add_camera_button.clicked.connect(context.add_camera_requested)
        self.open_file_button.clicked.connect(context.open_file_requested)
        self.demo_button.clicked.connect(context.demo_requested)
        self.test_alarm_button = create_button(
            "Test alarm", lambda: context.send_command(RaiseTestAlarm()), "bell"
        )
        placement_layout = create_vbox(
            Label("Where to put a camera", "section"), Label(PLACEMENT_HELP_TEXT, wrap=True), spacing=4
        )
        content = wrap_in_widget(
            create_vbox(
                logo,
                _create_centered_label("LightAnomaly", "title"),
                _create_centered_label(
                    "Watches for falls, violence and suspicious behaviour, on this computer.", "muted"
                ),
                14,
                create_hbox(self.add_camera_button, self.open_file_button, self.demo_button, spacing=12),
                4,
                wrap_in_card(
                    create_hbox(
                        placement_layout,
                        self.test_alarm_button,
                        spacing=20,
                        margin=14,
                        stretch_item=placement_layout,
                    )
                ),
            )
        )
        content.setMaximumWidth(720)
        center_layout = create_hbox(None, content, None, margin=16)
        center_layout.setStretch(1, 100)
        self.setLayout(create_vbox(None, center_layout, None, 20))

    def _create_action_button(self, icon_name: str, title: str, detail: str) -> QPushButton:
        icon_label = _create_centered_label("", "")
        icon_label.setPixmap(render_icon(icon_name, "accent", 30, self.devicePixelRatioF()))
        action_button = QPushButton()
        action_button.setProperty("role", "choice")
        action_button.setAccessibleName(title)
        action_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        action_button.setCursor(Qt.CursorShape.PointingHandCursor)
        action_button.setFixedHeight(132)
        labels = (
            icon_label,
            4,
            _create_centered_label(title, "heading"),
            _create_centered_label(detail, "muted"),
        )
        action_button.setLayout(create_vbox(None, *labels, None, spacing=4, margin=10))
        return action_button
