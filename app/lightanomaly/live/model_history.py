"""Model activation and rollback, with the history of earlier model assignments."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle
from lightanomaly.inference.bundle_archive import smoke_test_bundle
from lightanomaly.inference.registry import get_model_key
from lightanomaly.live.api.commands import Command, SetModel
from lightanomaly.settings import paths
from lightanomaly.settings.schema import Settings
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError

SHARED_MODEL_KEY = ""
"""Key of the model that is used by cameras without a model of their own."""
_MAX_HISTORY_LENGTH = 50
"""Number of activations that can be rolled back."""

ModelAssignments = dict[str, str]
"""Model keys by camera id, plus the shared model under `SHARED_MODEL_KEY`."""
CommandSender = Callable[[Command], object]


class _ModelHistory(BaseModel):
    """Schema of `history.json`. `before` lists what each activation replaced, oldest first."""

    version: Literal[1] = 1
    before: list[ModelAssignments] = []


def plan_activation(key: str, camera_id: str | None, settings: Settings) -> ModelAssignments:
    """Return the assignments that `activate_model` applies for these arguments."""
    if camera_id:
        return {camera_id: key}
    # An empty setting resolves to the default model, also in later releases.
    shared_assignment = {SHARED_MODEL_KEY: "" if key == DEFAULT_MODEL else key}
    return shared_assignment | {camera.id: "" for camera in settings.cameras if camera.model}


def plan_rollback(settings: Settings) -> ModelAssignments:
    """Return the assignments that `roll_back_model` applies; empty if there are none."""
    return next(reversed(_list_rollback_steps(settings)), {})


def activate_model(key: str, camera_id: str | None, settings: Settings, send_command: CommandSender) -> None:
    """Smoke-test a model, record the current assignment and switch cameras to the model.

    Args:
        key: Registry key of the model.
        camera_id: Camera to switch. None switches all cameras, including those with their own model.
        settings: Current settings.
        send_command: Sends a command to the engine.
    """
    smoke_test_bundle(load_bundle(key))
    requested_assignments = plan_activation(key, camera_id, settings)
    assignments = _get_assignments(settings)
    if previous := {
        target_id: assignments[target_id]
        for target_id, model in requested_assignments.items()
        if assignments.get(target_id, model) != model
    }:
        _write_history([*_read_history(), previous][-_MAX_HISTORY_LENGTH:])
    _apply_assignments(requested_assignments, send_command)


def describe_rollback(settings: Settings) -> str | None:
    """Describe the assignments that a rollback would restore, or return None if there are none."""
    if not (steps := _list_rollback_steps(settings)):
        return None
    names = {camera.id: camera.name for camera in settings.cameras} | {SHARED_MODEL_KEY: "cameras"}
    shared_model = steps[-1].get(SHARED_MODEL_KEY, settings.model)
    return ", ".join(
        f"{load_bundle(model or shared_model).manifest.name} for {names[target_id]}"
        for target_id, model in steps[-1].items()
    )


def roll_back_model(settings: Settings, send_command: CommandSender) -> None:
    """Undo the most recent activation. Raises UserError if there is none."""
    if not (steps := _list_rollback_steps(settings)):
        raise UserError("There is no earlier model to go back to")
    _apply_assignments(steps[-1], send_command)
    _write_history(steps[:-1])


def _get_assignments(settings: Settings) -> ModelAssignments:
    return {SHARED_MODEL_KEY: settings.model} | {camera.id: camera.model for camera in settings.cameras}


def _apply_assignments(assignments: ModelAssignments, send_command: CommandSender) -> None:
    for target_id, model in assignments.items():
        send_command(SetModel(model=model, camera_id=target_id or None))


def _list_rollback_steps(settings: Settings) -> list[ModelAssignments]:
    """Return the history without trailing steps that are no-ops or whose model cannot be loaded."""
    assignments, steps = _get_assignments(settings), _read_history()
    while steps:
        step = {
            target_id: model
            for target_id, model in steps.pop().items()
            if assignments.get(target_id, model) != model
        }
        try:
            for model in step.values():
                load_bundle(get_model_key(model or step.get(SHARED_MODEL_KEY, settings.model)))
        except UserError:
            continue
        if step:
            return [*steps, step]
    return []


def _get_history_path() -> Path:
    return paths.get_user_models_directory() / "history.json"


def _read_history() -> list[ModelAssignments]:
    """Read the history. An unreadable file counts as empty, since it must not block an activation."""
    try:
        return _ModelHistory.model_validate_json(_get_history_path().read_bytes()).before
    except (OSError, ValidationError):
        return []


def _write_history(steps: list[ModelAssignments]) -> None:
    try:
        write_atomically(_get_history_path(), _ModelHistory(before=steps).model_dump_json().encode())
    except OSError as error:
        raise UserError(f"{_get_history_path()} cannot be written: {error.strerror}") from None
