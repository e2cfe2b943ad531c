"""Confirms a model switch that would stop alarms or that a comparison advised against."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from PySide6.QtWidgets import QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.inference.bundle import Bundle, load_bundle
from lightanomaly.inference.pipeline import get_thresholds
from lightanomaly.live.model_history import SHARED_MODEL_KEY, ModelAssignments
from lightanomaly.settings.schema import Settings
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.dialogs import ask_confirmation
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.kinds import format_kind

_MAX_LISTED_CAMERA_COUNT = 5


def find_stopped_kinds(
    assignments: ModelAssignments, settings: Settings, shared_model: str
) -> dict[str, list[str]]:
    """Return, for each enabled kind that `assignments` would stop, the names of the affected sources.

    Args:
        shared_model: The shared model in effect. If it differs from the saved one, it overrides all cameras.
    """

    @cache
    def load_model(model: str) -> Bundle:
        try:
            return load_bundle(model)
        except UserError:
            return load_bundle("")  # The engine substitutes the shipped model too.

    new_shared_model = assignments.get(SHARED_MODEL_KEY, settings.model)
    sources = [
        (
            camera.name,
            camera.watch,
            shared_model if shared_model != settings.model else camera.model or shared_model,
            assignments.get(camera.id, camera.model) or new_shared_model,
        )
        for camera in settings.cameras
        if SHARED_MODEL_KEY in assignments or camera.id in assignments
    ]
    if SHARED_MODEL_KEY in assignments:
        sources.append(("files and new cameras", settings.watch, shared_model, new_shared_model))
    stopped_kinds: dict[str, list[str]] = {}
    for name, detection_settings, old_model, new_model in sources:
        # Rule-based kinds work with every model.
        model_settings = detection_settings.model_copy(update={"kinds": ()})
        remaining_kinds = {*get_thresholds(load_model(new_model), model_settings), *detection_settings.kinds}
        for kind in get_thresholds(load_model(old_model), model_settings):
            if kind not in remaining_kinds:
                stopped_kinds.setdefault(kind, []).append(name)
    return stopped_kinds


def confirm_model_switch(
    context: AppContext,
    parent: QWidget,
    plan_assignments: Callable[[Settings], ModelAssignments],
    held_out: Mapping[str, Any],
    switch_model: Callable[[], object],
) -> None:
    """Call `switch_model`, after a confirmation if alarms would stop or `held_out` found a regression."""
    switch_if_permitted = partial(context.run_with_permission, Permission.CHANGE_MODELS, switch_model)
    settings, shared_model = context.settings.current, context.local_engine.shared_model

    def ask_if_harmful(stopped_kinds: dict[str, list[str]]) -> None:
        lines = [
            f"{format_kind(kind)} alarms would stop for {_format_names(names)}."
            for kind, names in stopped_kinds.items()
        ]
        if held_out.get("finding") in ("deaf", "loud", "worse"):
            lines.append(str(held_out.get("reason")))
        if lines:
            title = (
                "Use a model that stops some alarms?"
                if stopped_kinds
                else "Use a model that is not recommended?"
            )
            ask_confirmation(parent, title, "\n".join(lines), "Use it anyway", switch_if_permitted)
        else:
            switch_if_permitted()

    run_in_background(
        parent,
        lambda: find_stopped_kinds(plan_assignments(settings), settings, shared_model),
        ask_if_harmful,
        context.show_error,
    )


def _format_names(names: list[str]) -> str:
    hidden_count = len(names) - _MAX_LISTED_CAMERA_COUNT
    return ", ".join(names[:_MAX_LISTED_CAMERA_COUNT]) + (
        f" and {hidden_count} more" if hidden_count > 0 else ""
    )
