"""The Add Camera dialog."""

from collections.abc import Callable

from PySide6.QtWidgets import QSizePolicy, QTabWidget, QWidget

from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.connection import ConnectionForm
from lightanomaly.ui.cameras.discovery import OnvifDiscoveryTab, WebcamDiscoveryTab
from lightanomaly.ui.cameras.recorder_dialog import AddRecorderDialog
from lightanomaly.ui.formatting import PLACEMENT_HELP_TEXT
from lightanomaly.ui.widgets.controls import add_tab, create_button, create_hbox, create_vbox, wrap_in_widget
from lightanomaly.ui.widgets.dialogs import SavingDialog, open_dialog
from lightanomaly.ui.widgets.text import Label

_ADDRESS_HELP_TEXT = (
    "The camera's manual or its web page gives the address. If it offers two streams, take the smaller: "
    "640×360 is enough. The password is kept in the system keyring, or in a file that only you can read."
)


class AddCameraDialog(SavingDialog):
    """Adds a camera by URL, from the list of webcams, or by ONVIF discovery."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent, "Add a camera", "Add camera")
        self._context = context
        self.connection_form = ConnectionForm(context, self.banner)
        self.tabs = QTabWidget()
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        help_label = Label(_ADDRESS_HELP_TEXT, "muted", wrap=True)
        recorder_button = create_button("Add a recorder…", lambda: self._switch_to_recorder(parent), "camera")
        add_tab(
            self.tabs,
            "By address",
            wrap_in_widget(
                create_vbox(
                    create_hbox(help_label, recorder_button, spacing=24, stretch_item=help_label), None
                )
            ),
        )
        self.webcam_tab = add_tab(self.tabs, "Webcam", WebcamDiscoveryTab(self.connection_form, self.banner))
        self.onvif_tab = add_tab(
            self.tabs, "Find on the network (ONVIF)", OnvifDiscoveryTab(self.connection_form, self.banner)
        )
        self.tabs.setFixedHeight(112)
        self.tabs.currentChanged.connect(self._on_tab_changed)
        placement_label = Label(PLACEMENT_HELP_TEXT, "muted", wrap=True)
        footer = create_hbox(placement_label, self.button_box, spacing=24, stretch_item=placement_label)
        self.setLayout(
            create_vbox(
                self.tabs,
                self.connection_form,
                self.banner,
                footer,
                spacing=12,
                margin=14,
                stretch_item=self.connection_form,
            )
        )
        self.resize(860, 480)
        self.connection_form.name_field.setFocus()
        self.accepted.connect(lambda: context.camera_requested.emit(""))

    def create_save_task(self) -> Callable[[], object]:
        """Validate the form, and return the task that saves the camera."""
        command = self.connection_form.create_save_command()
        return lambda: self._context.engine.send_command(command)

    def _switch_to_recorder(self, parent: QWidget) -> None:
        self.reject()
        open_dialog(AddRecorderDialog(self._context, parent))

    def _on_tab_changed(self) -> None:
        self.banner.clear_message()
        for field in (self.connection_form.user_field, self.connection_form.password_field):
            field.setEnabled(self.tabs.currentWidget() is not self.webcam_tab)
