"""The Retrain dialog: dataset selection, training progress and review of the result."""

from datetime import datetime
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QComboBox, QDialog, QStackedWidget, QWidget

from lightanomaly.inference import registry
from lightanomaly.inference.bundle import DEFAULT_MODEL
from lightanomaly.inference.lighttrack.replay_file import REPLAY_FILE
from lightanomaly.live.api.commands import FitMotionBaseline
from lightanomaly.live.model_history import activate_model, plan_activation
from lightanomaly.training.comparison import ModelComparison
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.retrain.dataset_page import DatasetPage
from lightanomaly.ui.retrain.job import TrainingJob
from lightanomaly.ui.retrain.progress_page import ProgressPage
from lightanomaly.ui.retrain.result_page import ResultPage
from lightanomaly.ui.retrain.switch_confirmation import confirm_model_switch
from lightanomaly.ui.theme import set_style_role
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_checkbox,
    create_hbox,
    create_text_field,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.dialogs import ask_confirmation, open_dialog
from lightanomaly.ui.widgets.text import Label, escape_tooltip, set_accessible_description
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError

_PAGE_TITLES = ("Step 1 of 3: the footage", "Step 2 of 3: training", "Step 3 of 3: the result")
_DATASET_PAGE, _PROGRESS_PAGE, _RESULT_PAGE = range(3)


class RetrainDialog(QDialog):
    """Three-page training wizard. It is modeless, so that alarms stay accessible during training."""

    def __init__(self, context: AppContext, parent: QWidget, directory: Path | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Retrain")
        self.setAcceptDrops(True)
        self._context = context
        self.job: TrainingJob | None = None
        self.comparison: ModelComparison | None = None
        self._model_key: str | None = None
        self.dataset_page, self.progress_page, self.result_page = DatasetPage(), ProgressPage(), ResultPage()
        self.banner, self._page_label = Banner(closable=True), Label(role="muted")
        self.pages = QStackedWidget()
        self._footers: list[QWidget] = []
        for page, footer in (
            (self.dataset_page, self._create_dataset_footer()),
            (
                self.progress_page,
                wrap_in_widget(create_hbox(None, create_button("Cancel", self._cancel_training))),
            ),
            (self.result_page, self._create_result_footer()),
        ):
            self.pages.addWidget(page)
            self._footers.append(footer)
        header = create_hbox(Label("Retrain on your own footage", "heading"), None, self._page_label)
        self.setLayout(
            create_vbox(
                header,
                self.banner,
                self.pages,
                *self._footers,
                spacing=12,
                margin=18,
                stretch_item=self.pages,
            )
        )
        self.resize(1060, 660)
        self.dataset_page.changed.connect(self._update_train_button)
        self._show_page(_DATASET_PAGE)
        self._update_train_button()
        run_in_background(self, registry.list_models, self._populate_base_models, self.banner.show_error)
        if directory:
            self.dataset_page.open_directory(directory)

    def open(self) -> None:
        """Show the dialog modelessly; `QDialog.open` would make it window-modal."""
        self.show()

    def offer_directory(self, directory: Path | None) -> None:
        """Raise the dialog, and load `directory` if the dataset page is still shown."""
        if directory and self.pages.currentIndex() == _DATASET_PAGE:
            self.dataset_page.open_directory(directory)
        self.raise_()
        self.activateWindow()

    def done(self, result: int) -> None:
        """Stop validation, playback and training, and delete any unregistered model."""
        self.dataset_page.stop()
        self.result_page.player.stop()
        self._discard_job()
        super().done(result)

    def closeEvent(self, event: QCloseEvent) -> None:
        """Ask for confirmation if closing would discard a running job or its result."""
        if self.job and not self._model_key:
            event.ignore()
            self._confirm_close()
        else:
            super().closeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Route Escape through `closeEvent`, so that it also asks for confirmation."""
        if event.key() == Qt.Key.Key_Escape:
            self.close()
        else:
            super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Accept local files while the dataset page is shown."""
        if self.pages.currentIndex() == _DATASET_PAGE and any(
            url.isLocalFile() for url in event.mimeData().urls()
        ):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        """Load a single dropped directory as the dataset."""
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        if len(paths) == 1 and paths[0].is_dir():
            self.banner.clear_message()
            self.dataset_page.open_directory(paths[0])
        else:
            self.banner.show_error("Drop one folder: the one that holds normal, fall and the other classes.")

    def _create_dataset_footer(self) -> QWidget:
        self.base_combo = QComboBox()
        self.base_combo.setFixedWidth(280)
        set_accessible_description(
            self.base_combo, "The new model keeps what this one has learned, and is tested against it"
        )
        self.train_button = create_button("Train", self._start_training, role="primary")
        return wrap_in_widget(
            create_hbox(
                Label("Start from"),
                self.base_combo,
                None,
                create_button("Close", self.reject),
                self.train_button,
            )
        )

    def _create_result_footer(self) -> QWidget:
        self.name_field = create_text_field(f"Retrained {datetime.now():%Y-%m-%d %H.%M}")
        self.name_field.setMaxLength(registry.MAX_MODEL_NAME_LENGTH)
        self.name_field.setFixedWidth(210)
        set_accessible_description(self.name_field, "The new model's name")
        self.camera_combo = QComboBox()
        self.camera_combo.setFixedWidth(150)
        set_accessible_description(self.camera_combo, "Which cameras use it")
        self.baseline_checkbox = create_checkbox("Teach it what is usual", True)
        self.camera_combo.currentIndexChanged.connect(self._update_baseline_checkbox)
        self.discard_button = create_button("Discard", self.reject)
        self.use_button = create_button("Use the new model", self._confirm_activation)
        keep_button = create_button("Keep for later", lambda: self._save_model(should_activate=False))
        fields = Label("Name"), self.name_field, 6, Label("For"), self.camera_combo, 6, self.baseline_checkbox
        return wrap_in_widget(create_hbox(*fields, None, self.discard_button, keep_button, self.use_button))

    def _populate_base_models(self, models: list[registry.ModelInfo]) -> None:
        for model_info in models:
            if model_info.bundle and REPLAY_FILE in model_info.bundle.manifest.files:
                self.base_combo.addItem(model_info.name, model_info.key)
        shared_key = registry.get_model_key(self._context.local_engine.shared_model)
        if Path(shared_key, REPLAY_FILE).is_file() and self.base_combo.findData(shared_key) < 0:
            self.base_combo.addItem(Path(shared_key).name, shared_key)
        index = self.base_combo.findData(shared_key)
        self.base_combo.setCurrentIndex(
            index if index >= 0 else max(0, self.base_combo.findData(DEFAULT_MODEL))
        )
        if not self.base_combo.count():
            self.banner.show_error("No model here can be retrained: install LightAnomaly again.")
        self._update_train_button()

    def _update_train_button(self) -> None:
        self.train_button.setEnabled(self.dataset_page.is_ready and self.base_combo.count() > 0)

    def _show_page(self, page_index: int) -> None:
        self.pages.setCurrentIndex(page_index)
        self._page_label.setText(_PAGE_TITLES[page_index])
        for index, footer in enumerate(self._footers):
            footer.setVisible(index == page_index)

    def _start_training(self) -> None:
        self.banner.clear_message()
        try:
            self.job = TrainingJob(
                self, [f"--base={self.base_combo.currentData()}", *self.dataset_page.build_arguments()]
            )
        except UserError as error:
            self.banner.show_error(str(error))
            return
        self.job.progressed.connect(self.progress_page.show_progress)
        self.job.succeeded.connect(self._show_result)
        self.job.failed.connect(self._on_training_failed)
        self.progress_page.reset_progress()
        self._show_page(_PROGRESS_PAGE)
        self.job.start()

    def _discard_job(self) -> None:
        job, self.job = self.job, None
        if job:
            job.discard_output()
            job.deleteLater()

    def _cancel_training(self) -> None:
        self._discard_job()
        self._show_page(_DATASET_PAGE)
        self.banner.show_message(
            "Training was cancelled, and nothing has changed. Videos that were read are not read again."
        )

    def _confirm_close(self) -> None:
        title = "Stop training?" if self.pages.currentIndex() == _PROGRESS_PAGE else "Discard the new model?"
        ask_confirmation(self, title, "The cameras keep the model that they have.", "Close", self.reject)

    def _on_training_failed(self, error_message: str) -> None:
        self._discard_job()
        self._show_page(_DATASET_PAGE)
        self.banner.show_error(f"Training failed, and nothing has changed: {error_message}")

    def _show_result(self, result: dict[str, Any]) -> None:
        self.comparison = ModelComparison.model_validate(result["comparison"])
        displayed_messages = (
            {issue.message for issue in self.dataset_page.report.issues}
            if self.dataset_page.report
            else set()
        )
        warnings = [
            f"{item['message']} {item['remedy']}"
            for item in result["problems"]
            if item["message"] not in displayed_messages
        ]
        self.result_page.show_result(self.comparison, warnings)
        self.camera_combo.clear()
        self.camera_combo.addItem("All cameras", None)
        for camera in self._context.settings.current.cameras:
            self.camera_combo.addItem(camera.name, camera.id)
        self._update_baseline_checkbox()
        is_new_recommended = self.comparison.recommended == "new"
        set_style_role(self.use_button, "primary" if is_new_recommended else "")
        set_style_role(self.discard_button, "" if is_new_recommended else "primary")
        self._show_page(_RESULT_PAGE)

    def _update_baseline_checkbox(self) -> None:
        has_camera = self.camera_combo.currentData() is not None
        self.baseline_checkbox.setVisible(self.dataset_page.has_only_normal and self.camera_combo.count() > 1)
        self.baseline_checkbox.setEnabled(has_camera)
        self.baseline_checkbox.setChecked(has_camera)
        note = (
            "Unusual motion is then judged against this footage"
            if has_camera
            else "Choose the camera that filmed it"
        )
        self.baseline_checkbox.setToolTip(escape_tooltip(note))

    def _confirm_activation(self) -> None:
        assert self.comparison and self.job
        model, camera_id = self._model_key or str(self.job.output_directory), self.camera_combo.currentData()
        confirm_model_switch(
            self._context,
            self,
            lambda settings: plan_activation(model, camera_id, settings),
            dict(self.comparison),
            lambda: self._save_model(should_activate=True),
        )

    def _save_model(self, should_activate: bool) -> None:
        """On a worker thread, register the model, and optionally activate it and fit the baseline."""
        assert self.job
        context, model_directory, name, camera_id = (
            self._context,
            self.job.output_directory,
            self.name_field.text(),
            self.camera_combo.currentData(),
        )
        baseline_directory = (
            str(self.dataset_page.directory)
            if self.baseline_checkbox.isVisible() and self.baseline_checkbox.isChecked()
            else None
        )

        def register_and_activate() -> str:
            self._model_key = self._model_key or registry.register_model(model_directory, name)
            if should_activate:
                activate_model(
                    self._model_key, camera_id, context.settings.current, context.local_engine.send_command
                )
            if should_activate and baseline_directory:
                context.local_engine.send_command(
                    FitMotionBaseline(camera_id=camera_id, folder=baseline_directory)
                )
            return self._model_key

        def on_error(error_message: str) -> None:
            self._footers[_RESULT_PAGE].setEnabled(True)
            self.banner.show_error(
                f"The model is on the Models page, but: {error_message}" if self._model_key else error_message
            )

        def on_success(_: str) -> None:
            status_text = f"now watches {self.camera_combo.currentText() if camera_id else 'all cameras'}"
            context.show_message(
                f"{name} {status_text}. The Models page can roll it back."
                if should_activate
                else f"{name} is on the Models page.",
                "good",
            )
            self.accept()

        self._footers[_RESULT_PAGE].setEnabled(False)
        run_in_background(self, register_and_activate, on_success, on_error)


def show_retrain_dialog(context: AppContext, parent: QWidget, directory: Path | None = None) -> RetrainDialog:
    """Open the dialog, or raise the existing instance."""
    if dialog := next((child for child in parent.findChildren(RetrainDialog) if child.isVisible()), None):
        dialog.offer_directory(directory)
    else:
        open_dialog(dialog := RetrainDialog(context, parent, directory))
    return dialog
