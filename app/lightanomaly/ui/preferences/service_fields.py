"""The inputs of one e-mail or push service."""

from PySide6.QtWidgets import QComboBox, QFormLayout, QLineEdit

from lightanomaly.notifications.service_forms import FormValues, ServiceForm
from lightanomaly.ui.widgets.controls import create_text_field
from lightanomaly.ui.widgets.text import Label


class ServiceFields:
    """Adds a row to `layout` for each field of `form`, so that all services share one label column."""

    def __init__(self, form: ServiceForm, layout: QFormLayout) -> None:
        self.form, self._layout = form, layout
        self.inputs: dict[str, QLineEdit | QComboBox] = {}
        self._hint_label = Label(form.hint, "muted", wrap=True)
        for field in form.fields:
            if field.choices:
                self.inputs[field.key] = combo_box = QComboBox()
                combo_box.addItems(field.choices)
            else:
                self.inputs[field.key] = create_text_field("", field.placeholder, field.is_secret)
            layout.addRow(field.label, self.inputs[field.key])
        layout.addRow("", self._hint_label)

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide all rows."""
        for widget in (*self.inputs.values(), self._hint_label):
            self._layout.setRowVisible(widget, is_visible)

    def set_values(self, values: FormValues) -> None:
        """Fill the inputs."""
        for key, widget in self.inputs.items():
            (widget.setCurrentText if isinstance(widget, QComboBox) else widget.setText)(values[key])

    def build_url(self) -> str:
        """Return the Apprise URL of the entered values. Raises UserError."""
        values = {
            key: widget.currentText() if isinstance(widget, QComboBox) else widget.text()
            for key, widget in self.inputs.items()
        }
        return self.form.build_url(
            {key: text if key == "password" else text.strip() for key, text in values.items()}
        )
