"""The Models page: the registered models and the cameras that use them."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QMenu, QTreeWidgetItem, QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.inference import bundle_archive, registry
from lightanomaly.inference.bundle import MANIFEST_FILE
from lightanomaly.inference.registry import ModelInfo
from lightanomaly.live import model_history
from lightanomaly.settings import paths
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.retrain.switch_confirmation import confirm_model_switch
from lightanomaly.ui.theme import get_icon
from lightanomaly.ui.widgets.controls import (
    add_action,
    create_button,
    create_form,
    create_hbox,
    create_table,
    create_text_field,
    create_vbox,
    wrap_in_card,
)
from lightanomaly.ui.widgets.dialogs import (
    SavingDialog,
    ask_confirmation,
    choose_files,
    choose_save_path,
    open_dialog,
)
from lightanomaly.ui.widgets.text import ElidedLabel, Label, escape_mnemonics, escape_tooltip, format_count
from lightanomaly.ui.workers import BackgroundWorker, run_in_background
from lightanomaly.vision.kinds import format_kind

_POLL_INTERVAL_MS = 500
_SHIPPED_DESCRIPTIONS = {
    "lighttrack": "Follows each person, and judges what they do. It can be retrained on your footage.",
    "lightanomalynet": "The network of the paper, for comparison. It does poorly in rooms it has not seen.",
}


class ModelsPage(QWidget):
    """Lists models, and activates, rolls back, imports, exports, renames and deletes them."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        self._models: list[ModelInfo] = []
        self._state_key: object = None
        self._worker: BackgroundWorker | None = None
        self._requested_key: str | None = None
        self.table = create_table("Name", "Used by", "Raises alarms of", "Origin", "Added")
        for index, width in enumerate((300, 260, 260, 120)):
            self.table.setColumnWidth(index, width)
        self.table.currentItemChanged.connect(self._update_details)
        self.rollback_button = create_button("Roll back", self._confirm_rollback, "back")
        choose_archive = partial(
            choose_files, self, "Import a model", f"Models (*.zip {MANIFEST_FILE})", self._import_models
        )
        retrain_button = create_button(
            "Retrain…", lambda: context.retrain_requested.emit(None), "model", "primary"
        )
        hint_label = ElidedLabel("Switching needs no restart, and can be rolled back", "muted")
        actions = self.rollback_button, create_button("Import…", choose_archive, "add"), retrain_button
        header = create_hbox(Label("Models", "heading"), 4, hint_label, *actions, stretch_item=hint_label)

        self.title_label, self.details_label = ElidedLabel(role="heading"), Label(role="muted", wrap=True)
        self.use_all_button = create_button(
            "Use for all cameras", lambda: self._activate_model(None), "check"
        )
        self.use_one_button = create_button("Use for one camera")
        self.camera_menu = QMenu(self)
        self.camera_menu.aboutToShow.connect(self._populate_camera_menu)
        self.use_one_button.setMenu(self.camera_menu)
        self.rename_button = create_button(
            "Rename…", lambda: context.run_with_permission(Permission.CHANGE_MODELS, self._rename_model)
        )
        self.export_button = create_button("Export…", self._export_model, "export")
        self.delete_button = create_button(
            "Delete…",
            lambda: context.run_with_permission(Permission.CHANGE_MODELS, self._delete_model),
            "delete",
            "danger",
        )
        buttons = create_hbox(
            self.use_all_button,
            self.use_one_button,
            None,
            self.rename_button,
            self.export_button,
            self.delete_button,
        )
        details_card = wrap_in_card(
            create_vbox(self.title_label, self.details_label, None, buttons, margin=14)
        )
        details_card.setMinimumHeight(170)
        self.setLayout(create_vbox(header, self.table, details_card, margin=10, stretch_item=self.table))
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._refresh_if_changed)
        self.rollback_button.setEnabled(False)
        self._update_details()

    @property
    def selected_model(self) -> ModelInfo | None:
        """The model in the selected row, if any."""
        item = self.table.currentItem()
        return self._models[self.table.indexOfTopLevelItem(item)] if item else None

    def handle_dropped_paths(self, paths: list[Path]) -> None:
        """Import dropped models, or open the Retrain dialog for a dropped dataset directory."""
        if paths[0].is_dir() and not (paths[0] / MANIFEST_FILE).exists():
            self._context.retrain_requested.emit(paths[0])
        else:
            self._import_models(paths)

    def showEvent(self, event: QShowEvent) -> None:
        """Reload the list and start polling for changes."""
        self._state_key = None
        self._timer.start()
        self._refresh_if_changed()

    def hideEvent(self, event: QHideEvent) -> None:
        """Stop polling."""
        self._timer.stop()

    def _refresh_if_changed(self) -> None:
        settings = self._context.settings.current
        state_key = (
            settings,
            self._context.local_engine.shared_model,
            sorted(paths.get_user_models_directory().glob("[!.]*")),
        )
        if state_key != self._state_key:
            self._state_key = state_key
            if self._worker:
                self._worker.cancel()
            self._worker = run_in_background(
                self,
                lambda: (registry.list_models(), model_history.describe_rollback(settings)),
                self._show_models,
                self._context.show_error,
            )

    def _list_users(self, model_info: ModelInfo) -> list[str]:
        settings, shared = self._context.settings.current, self._context.local_engine.shared_model
        if shared != settings.model:
            return ["All cameras, for this run"] * (registry.get_model_key(shared) == model_info.key)
        return registry.list_model_users(model_info.key, settings)

    def _show_models(self, listing: tuple[list[ModelInfo], str | None]) -> None:
        requested_key, self._requested_key = (
            self._requested_key or (self.selected_model and self.selected_model.key),
            None,
        )
        self.table.clear()
        self._models, rollback_text = listing
        for model_info in self._models:
            users, manifest = self._list_users(model_info), model_info.bundle and model_info.bundle.manifest
            cells = (
                model_info.name,
                ", ".join(users),
                ", ".join(map(format_kind, manifest.kinds)) if manifest else "Cannot be used",
                "Shipped"
                if model_info.is_shipped
                else "Retrained"
                if manifest and "base" in manifest.training
                else "Added",
                "" if model_info.is_shipped else f"{model_info.added_at:%Y-%m-%d %H:%M}",
            )
            item = QTreeWidgetItem(self.table, [" ".join(cell.splitlines()) for cell in cells])
            icon_style = (
                ("warning", "warning")
                if model_info.error_message
                else ("check", "good")
                if users
                else ("model", "faint")
            )
            item.setIcon(0, get_icon(*icon_style))
            if (
                model_info.key == requested_key
                or not self.table.currentItem()
                or (
                    not requested_key
                    and registry.get_model_key(self._context.local_engine.shared_model) == model_info.key
                )
            ):
                self.table.setCurrentItem(item)
        self.rollback_button.setEnabled(bool(rollback_text))
        self.rollback_button.setToolTip(
            escape_tooltip(f"Go back to {rollback_text}" if rollback_text else "No switch has been made")
        )
        self._update_details()

    def _update_details(self) -> None:
        model_info = self.selected_model
        is_usable, is_user_model = (
            bool(model_info and model_info.bundle),
            bool(model_info and not model_info.is_shipped),
        )
        self.title_label.setText(model_info.name if model_info else "")
        self.details_label.setText(_describe_model(model_info) if model_info else "")
        self.use_all_button.setEnabled(is_usable)
        self.use_one_button.setEnabled(is_usable and bool(self._context.settings.current.cameras))
        self.export_button.setEnabled(is_usable)
        self.rename_button.setEnabled(is_usable and is_user_model)
        self.delete_button.setEnabled(is_user_model)

    def _populate_camera_menu(self) -> None:
        self.camera_menu.clear()
        for camera in self._context.settings.current.cameras:
            add_action(
                self.camera_menu, escape_mnemonics(camera.name), partial(self._activate_model, camera.id)
            )

    def _run_action(self, action: Callable[[], object], success_message: str, log_action: str = "") -> None:
        """Run `action` on a worker thread and reload the list. A string result is the key to select."""

        def on_success(result: object) -> None:
            self._requested_key, self._state_key = result if isinstance(result, str) else None, None
            if log_action:
                self._context.access.record_action(log_action, "", success_message, Permission.CHANGE_MODELS)
            self._context.show_message(success_message, "good")
            self._refresh_if_changed()

        run_in_background(self, action, on_success, self._context.show_error)

    def _activate_model(self, camera_id: str | None) -> None:
        model_info = self.selected_model
        assert model_info
        settings = self._context.settings.current
        camera = settings.find_camera(camera_id) if camera_id else None
        action = partial(
            model_history.activate_model,
            model_info.key,
            camera_id,
            settings,
            self._context.local_engine.send_command,
        )
        activate_model = partial(
            self._run_action,
            action,
            f"{model_info.name} now watches {camera.name if camera else 'all cameras'}.",
        )
        confirm_model_switch(
            self._context,
            self,
            partial(model_history.plan_activation, model_info.key, camera_id),
            model_info.bundle.manifest.held_out if model_info.bundle else {},
            activate_model,
        )

    def _confirm_rollback(self) -> None:
        confirm_model_switch(self._context, self, model_history.plan_rollback, {}, self._roll_back_model)

    def _roll_back_model(self) -> None:
        action = partial(
            model_history.roll_back_model,
            self._context.settings.current,
            self._context.local_engine.send_command,
        )
        self.rollback_button.setEnabled(False)
        self._run_action(action, "The last switch was rolled back.")

    def _import_models(self, sources: list[Path]) -> None:
        def import_models() -> None:
            for source in sources:
                self._run_action(
                    partial(bundle_archive.import_model, source),
                    f"{source.name} was imported. No camera uses it yet.",
                    "imported a model",
                )

        self._context.run_with_permission(Permission.CHANGE_MODELS, import_models)

    def _export_model(self) -> None:
        model_info = self.selected_model
        assert model_info and model_info.bundle
        bundle, name = model_info.bundle, re.sub(r"[^\w .()-]", "_", model_info.name).strip(". ")

        def on_target_chosen(target: Path) -> None:
            self._run_action(
                partial(bundle_archive.export_model, bundle, target),
                f"The model was exported to {target}.",
                "exported a model",
            )

        choose_save_path(self, "Export the model", f"{name}.zip", on_target_chosen)

    def _rename_model(self) -> None:
        assert self.selected_model
        dialog = RenameModelDialog(self, self.selected_model)
        dialog.accepted.connect(lambda: setattr(self, "_state_key", None))
        open_dialog(dialog)

    def _delete_model(self) -> None:
        model_info = self.selected_model
        assert model_info
        if users := self._list_users(model_info):
            self._context.show_error(registry.format_in_use_message(model_info, users))
            return
        action = partial(registry.delete_model, model_info, self._context.settings.current)
        question = "What it learned is lost, unless it was exported or another model was trained from it."
        ask_confirmation(
            self,
            f"Delete {model_info.name}?",
            question,
            "Delete",
            lambda: self._run_action(action, f"{model_info.name} was deleted.", "deleted a model"),
        )


class RenameModelDialog(SavingDialog):
    """Edits a model's display name."""

    def __init__(self, parent: QWidget, model_info: ModelInfo) -> None:
        super().__init__(parent, "Rename the model", "Rename")
        self._model_info = model_info
        self.name_field = create_text_field(model_info.name)
        self.name_field.setMaxLength(registry.MAX_MODEL_NAME_LENGTH)
        self.name_field.setMinimumWidth(320)
        self.name_field.selectAll()
        self.setLayout(
            create_vbox(
                create_form(("Name", self.name_field)), self.banner, self.button_box, spacing=14, margin=18
            )
        )
        self.name_field.setFocus()

    def create_save_task(self) -> Callable[[], object]:
        """Return the callable that saves the entered name."""
        return partial(registry.rename_model, self._model_info, self.name_field.text())


def _describe_model(model_info: ModelInfo) -> str:
    if not model_info.bundle:
        return model_info.error_message
    manifest = model_info.bundle.manifest
    lines = [_SHIPPED_DESCRIPTIONS[manifest.architecture]] if model_info.is_shipped else []
    if "base" in manifest.training:
        clips = manifest.training.get("clip_count")
        clip_text = f" on {format_count(clips, 'clip')}" if isinstance(clips, int) else ""
        lines.append(
            f"Retrained from {manifest.training['base']}{clip_text}. {manifest.held_out.get('reason', '')}"
        )
    return "\n".join([*(line[:600] for line in lines), f"On the command line: --model {model_info.key}"])
