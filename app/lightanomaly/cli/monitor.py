"""The `lightanomaly monitor` command, which runs the live engine without a window."""

import contextlib
import logging
import os
import signal
import threading
import time
from typing import TYPE_CHECKING, Annotated

import typer

from lightanomaly.cli import detection_options as options
from lightanomaly.cli.url_arguments import restore_url_arguments
from lightanomaly.utils.console_signals import list_console_signals
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.vision.kinds import LOITERING

if TYPE_CHECKING:
    from lightanomaly.cli.monitor_output import MonitorOutput
    from lightanomaly.live.engine import Engine
    from lightanomaly.settings.schema import Settings


def command(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE", help="Streams, webcams or files. With none, the saved cameras."),
    ] = None,
    duration: Annotated[
        float | None, typer.Option("--duration", metavar="S", min=0, help="Stop after this many seconds.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    model: options.ModelOption = None,
    kinds: options.KindsOption = None,
    sensitivity: options.SensitivityOption = "normal",
    zones: options.ZonesOption = None,
    loiter_s: options.LoiterTimeOption = None,
    person_down_s: options.PersonDownTimeOption = None,
    normal: options.BaselineOption = None,
    rotate: options.RotateOption = None,
    should_accept_views: Annotated[
        bool, typer.Option("--accept-views", help="Take each camera's current view as its reference view.")
    ] = False,
) -> None:
    """Watch cameras without a window, until SIGTERM or Ctrl+C.

    Exits with 1 if a camera gave no picture, a file was not read whole, --normal was refused
    or an incident could not be stored.
    Exits with 2 for wrong usage.
    """
    sources = restore_url_arguments(sources or ())
    stop_event = threading.Event()
    for name in (signal.SIGTERM, *list_console_signals()):
        signal.signal(name, lambda *_: stop_event.set())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from lightanomaly.cli.monitor_output import MonitorOutput
    from lightanomaly.cli.scan_options import build_detection_settings, validate_rule_kinds
    from lightanomaly.inference.verifier.availability import MISSING_WEIGHTS_MESSAGE
    from lightanomaly.live.api.commands import AcceptView, FitMotionBaseline, SetPlaying
    from lightanomaly.live.engine import Engine
    from lightanomaly.review.upkeep import attach_review_upkeep
    from lightanomaly.settings.recovering_store import RecoveringSettingsStore
    from lightanomaly.vision.frame_rate import LOW_FRAME_RATE_MESSAGE

    detection_overrides = build_detection_settings(
        kinds or [], sensitivity, zones or [], loiter_s, bool(normal), rotate, person_down_s
    )
    settings = RecoveringSettingsStore()
    if not sources and not settings.current.cameras:
        raise UsageError(f"There is nothing to watch: name a source, or save cameras in {settings.path}")
    if loiter_s and not sources:
        # For saved cameras, --loiter-time sets the duration but does not enable loitering.
        detection_overrides = detection_overrides.model_copy(
            update={
                "kinds": build_detection_settings(
                    kinds or [], sensitivity, zones or [], None, bool(normal)
                ).kinds
            }
        )
    if len(normal or ()) > 1:
        raise UsageError("Give --normal once, with a folder that holds all the footage")
    if detection_overrides.rules:
        validate_rule_kinds(detection_overrides, _list_model_kinds(model, settings.current))
    engine = Engine(
        settings, model=model, detection_overrides=detection_overrides, should_open_saved_cameras=not sources
    )
    output = MonitorOutput(as_json)
    logging.basicConfig(handlers=[output.create_log_handler()])
    opened_ids = [
        camera_id for source in sources or () if (camera_id := _open_source(engine, source, output))
    ]
    if sources and not opened_ids:
        output.print_stats(())
        raise typer.Exit(1)
    engine.add_listener(output)
    attach_review_upkeep(engine)
    if settings.current.fleet.broker:
        from lightanomaly.fleet.node import attach_node

        attach_node(engine)
    paused_ids = [camera.id for camera in engine.get_state().cameras if normal and camera.playback]
    for camera_id in paused_ids:
        engine.send_command(SetPlaying(camera_id=camera_id, playing=False))
    with engine:
        cameras = engine.get_state().cameras
        if engine.is_missing_weights:
            output.print_error(MISSING_WEIGHTS_MESSAGE)
        if loiter_s and not any(LOITERING in camera.thresholds for camera in cameras):
            output.print_error(
                "--loiter-time has no effect: no camera looks for loitering. Add --kinds loitering"
            )
        for camera in cameras if should_accept_views else ():
            engine.send_command(AcceptView(camera_id=camera.id))
        for camera in cameras if normal else ():
            engine.send_command(
                FitMotionBaseline(
                    camera_id=camera.id, folder=(normal or [])[0], by=engine.operator_name, role="supervisor"
                )
            )
        _play_after_baseline_fit(engine, paused_ids, stop_event)
        _wait_until_done(engine, stop_event, duration, output)
        cameras = engine.get_state().cameras
        is_baseline_rejected = bool(normal) and any(
            fault.kind == "learning" for fault in engine.get_state().faults
        )
    for camera in (item for item in cameras if item.teaching is not None):
        output.print_error(f"{camera.name}: nothing was taught, as the run ended before --normal was read")
    output.print_stats(engine.get_state().cameras)
    for camera in (item for item in cameras if item.playback and item.playback.too_slow):
        output.print_error(f"{camera.name}: {LOW_FRAME_RATE_MESSAGE}")
    incomplete_files = [
        c for c in cameras if c.playback and c.cause and LOW_FRAME_RATE_MESSAGE not in c.cause
    ]
    failed_cameras = [
        c for c in cameras if c.id in engine.list_cameras_without_frames() or c in incomplete_files
    ]
    for camera in (item for item in failed_cameras if item.state != "offline"):
        output.print_error(f"{camera.name}: {camera.cause or 'no picture arrived'}")
    if engine.unsaved_message:
        raise UserError(engine.unsaved_message)
    if not stop_event.is_set() and (
        failed_cameras or is_baseline_rejected or len(opened_ids) < len(sources or ())
    ):
        raise typer.Exit(1)


def _list_model_kinds(model: str | None, settings: "Settings") -> list[str]:
    """Return the kinds of `model`, or without it the kinds of the readable models in `settings`."""
    from lightanomaly.inference.bundle import load_bundle

    kinds: list[str] = []
    for name in (
        [model] if model else dict.fromkeys([settings.model, *(camera.model for camera in settings.cameras)])
    ):
        # The engine reports a model that cannot be loaded.
        with contextlib.suppress(UserError):
            kinds += load_bundle(name).manifest.kinds
    return kinds


def _open_source(engine: "Engine", source: str, output: "MonitorOutput") -> str | None:
    try:
        return engine.open_source(source)
    except UserError as error:
        output.print_error(str(error))
        return None


def _play_after_baseline_fit(engine: "Engine", file_ids: list[str], stop_event: threading.Event) -> None:
    """Start the paused files once their motion baseline is fitted, so that events match those of `scan`."""
    from lightanomaly.live.api.commands import SeekPlayback, SetPlaying

    while any(c.id in file_ids and c.teaching is not None for c in engine.get_state().cameras):
        if stop_event.is_set():
            return
        time.sleep(0.1)
    for camera_id in file_ids:
        engine.send_command(SeekPlayback(camera_id=camera_id, time_s=0))
        engine.send_command(SetPlaying(camera_id=camera_id, playing=True))


def _wait_until_done(
    engine: "Engine", stop_event: threading.Event, duration_s: float | None, output: "MonitorOutput"
) -> None:
    """Block until `stop_event` is set, `duration_s` elapses, or all sources are files that have ended."""
    deadline = time.monotonic() + (float("inf") if duration_s is None else duration_s)
    only_files = all(camera.playback for camera in engine.get_state().cameras)
    while not stop_event.is_set() and (remaining_s := deadline - time.monotonic()) > 0:
        output.print_baseline_progress(cameras := engine.get_state().cameras)
        if only_files and all(camera.state in ("ended", "failed") for camera in cameras):
            return
        time.sleep(min(remaining_s, 0.1))
