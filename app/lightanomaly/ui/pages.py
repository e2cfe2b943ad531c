"""The page stack and its navigation rail. Each page is imported and constructed when first shown."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QButtonGroup, QFrame, QLineEdit, QStackedWidget, QToolButton, QWidget

from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.theme import get_icon
from lightanomaly.ui.widgets.controls import create_vbox


class PageSpec(NamedTuple):
    """Icon and location of a page class. `module_name` is relative to `lightanomaly.ui`."""

    icon_name: str
    module_name: str
    class_name: str
    """A widget that takes an `AppContext`. It may define `shut_down()` and `handle_dropped_paths(paths)`."""


PAGES = {
    "Live": PageSpec("wall", "live.page", "LivePage"),
    "Incidents": PageSpec("bell", "review.events_page", "EventsPage"),
    "Review": PageSpec("review", "review.page", "ReviewPage"),
    "Models": PageSpec("model", "retrain.models_page", "ModelsPage"),
    "Log": PageSpec("log", "incidents.log_page", "LogPage"),
}


def _create_navigation_button(name: str, icon_name: str) -> QToolButton:
    tool_button = QToolButton()
    tool_button.setText(name)
    tool_button.setIcon(get_icon(icon_name))
    tool_button.setIconSize(QSize(22, 22))
    tool_button.setProperty("role", "page")
    tool_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
    tool_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    tool_button.setFixedSize(68, 58)
    return tool_button


class PageStack(QStackedWidget):
    """Holds the loaded pages. The caller lays out `navigation_rail`."""

    def __init__(self, context: AppContext, open_preferences: Callable[[], object]) -> None:
        super().__init__()
        self._context = context
        self.loaded_pages: dict[str, QWidget] = {}
        self.buttons = {name: _create_navigation_button(name, page.icon_name) for name, page in PAGES.items()}
        group = QButtonGroup(self)
        for name, button in self.buttons.items():
            button.setCheckable(True)
            button.clicked.connect(lambda _=False, name=name: self.show_page(name))
            group.addButton(button)
        preferences_button = _create_navigation_button("Preferences", "settings")
        preferences_button.clicked.connect(lambda: open_preferences())
        self.navigation_rail = QFrame()
        self.navigation_rail.setObjectName("rail")
        self.navigation_rail.setLayout(
            create_vbox(*self.buttons.values(), None, preferences_button, spacing=2, margin=4)
        )

    def get_page(self, name: str) -> QWidget:
        """Return the page called `name`, constructing it on first use."""
        if name not in self.loaded_pages:
            module = importlib.import_module(f"lightanomaly.ui.{PAGES[name].module_name}")
            self.loaded_pages[name] = getattr(module, PAGES[name].class_name)(self._context)
            self.addWidget(self.loaded_pages[name])
        return self.loaded_pages[name]

    def show_page(self, name: str) -> QWidget:
        """Show and return a page. If construction raises, the rail keeps the current page selected."""
        try:
            self.setCurrentWidget(self.get_page(name))
            # Qt focuses the page's first control. A text field would consume the acknowledge key.
            if isinstance(self.window().focusWidget(), QLineEdit):
                self.loaded_pages[name].setFocus()
        finally:
            for page_name, page in self.loaded_pages.items():
                if page is self.currentWidget():
                    self.buttons[page_name].setChecked(True)
        return self.loaded_pages[name]

    def shut_down(self) -> None:
        """Shut down the loaded pages, then the services that are children of the context."""
        for component in (*self.loaded_pages.values(), *self._context.children()):
            if hasattr(component, "shut_down"):
                component.shut_down()
