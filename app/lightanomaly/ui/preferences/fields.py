"""Controls shared by the notification and fleet forms."""

from collections.abc import Callable

from pydantic import ValidationError
from PySide6.QtWidgets import QPushButton, QWidget

from lightanomaly.ui.formatting import capitalize_first
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_text_field
from lightanomaly.ui.widgets.dialogs import choose_files
from lightanomaly.ui.workers import describe_error, run_in_background
from lightanomaly.utils.errors import UserError


class CertificateField(QWidget):
    """Path field for a CA certificate, with a browse button."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path_field = create_text_field(path, "Only for a private certificate authority")
        self.setLayout(create_hbox(self.path_field, create_button("Choose…", self._choose_file)))

    def get_path(self) -> str:
        """Return the entered path; empty if there is none."""
        return self.path_field.text().strip()

    def _choose_file(self) -> None:
        file_filters = "Certificates (*.pem *.crt *.cer);;All files (*)"
        choose_files(
            self,
            "The authority's certificate",
            file_filters,
            lambda paths: self.path_field.setText(str(paths[0])),
        )


def run_form_test(
    test_button: QPushButton,
    banner: Banner,
    create_task: Callable[[], Callable[[], object]],
    success_message: str = "",
) -> None:
    """Run a form's connection test in the background, and show the result in `banner`.

    Args:
        test_button: Disabled while the test runs.
        create_task: Reads the form on the GUI thread, and returns the blocking test.
        success_message: Shown on success. By default, the text that the test returns.
    """

    def show_result(text: str, has_succeeded: bool) -> None:
        test_button.setEnabled(True)
        banner.show_message(capitalize_first(text), "good" if has_succeeded else "error")

    try:
        task = create_task()
    except (UserError, ValidationError) as error:
        show_result(describe_error(error), False)
        return
    test_button.setEnabled(False)
    banner.show_message("Testing…")
    run_in_background(
        test_button,
        task,
        lambda result: show_result(success_message or str(result), True),
        lambda error_message: show_result(error_message, False),
    )
