"""Regenerates docs/images from synthetic scenes: `python -m docs.screenshots [OUTPUT_DIRECTORY [MODEL]]`.

It runs the real window on loopback RTSP cameras, so it needs MediaMTX and ffmpeg.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from lightanomaly.inference.verifier.backbone import get_cache_directory
from lightanomaly.live.analysis.stats import ThroughputStats
from lightanomaly.live.api.commands import (
    AcknowledgeIncident,
    RemoveCamera,
    SaveCamera,
    SetVerdict,
    SnoozeCamera,
)
from lightanomaly.notifications import sound
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.ui.app import open_window, shut_down_window
from lightanomaly.ui.theme import apply_theme
from lightanomaly.vision.zones import Zone
from tests.support.rtsp import RtspServer, make_clip
from tests.support.scenes import DEMO_PATH, get_synthetic_clip

ACTION_BY_CAMERA = {
    "Reception": "walk",
    "Corridor": "stand",
    "Canteen": "sit",
    "Store room": "pick_up",
    "Garden door": "wave",
}
ZONES = (
    Zone(kind="privacy", points=((0.36, 0.09), (0.55, 0.09), (0.55, 0.35), (0.36, 0.35))),
    Zone(kind="intrusion", name="Desk", points=((0.76, 0.38), (0.99, 0.42), (0.99, 0.8), (0.78, 0.68))),
)


def run_event_loop(duration_s):
    """Process Qt events for `duration_s`."""
    loop = QEventLoop()
    QTimer.singleShot(round(duration_s * 1000), loop.quit)
    loop.exec()


def wait_until(condition):
    """Process Qt events until `condition` returns a true value, and return it. Fail after 60 s."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, [(c.name, c.state, c.cause) for c in window.context.state.cameras]
        run_event_loop(0.05)
    return value


def save_screenshot(widget, name, delay_s=0.7):
    """Save `widget` as `name`.png after `delay_s`."""
    run_event_loop(delay_s)
    widget.grab().save(str(OUTPUT_DIRECTORY / f"{name}.png"))


def capture_demo(window):
    """Capture the welcome page and the demo's alarm."""
    context = window.context
    save_screenshot(window, "welcome")
    window.source_opener.open_demo()
    alarm = wait_until(lambda: context.state.alarms)[0]
    save_screenshot(window, "window", delay_s=0.4)
    context.send_command(AcknowledgeIncident(incident_id=alarm.id))
    context.send_command(RemoveCamera(camera_id=alarm.camera_id))


def capture_cameras(window, server, temporary_directory):
    """Capture the camera grid and the camera, incident and zone dialogs."""
    context = window.context

    def add_camera(key, name, video, duration_s):
        clip = make_clip(temporary_directory / f"{key}.mp4", video, duration_s, size="640x360", rate=10)
        publisher = server.add_camera(key, clip)
        context.send_command(SaveCamera(camera=Camera(id=key, name=name, source=publisher.url)))
        return publisher

    for seed, (name, action) in enumerate(ACTION_BY_CAMERA.items()):
        last = add_camera(
            f"room{seed}", name, get_synthetic_clip(action, seed, seconds=6, fps=10, size=(640, 360)).path, 6
        )
    wait_until(lambda: all(camera_state.state == "live" for camera_state in context.state.cameras))
    context.send_command(SnoozeCamera(camera_id="room3"))
    last.stop()
    wait_until(lambda: context.state.faults)
    lounge_camera = add_camera("lounge", "Lounge", DEMO_PATH, 12)
    window.show_camera("")
    alarm = wait_until(lambda: context.get_camera_alarms("lounge"))[0]
    player = window.live_page.grid_replay.player
    wait_until(lambda: player.is_playing)
    wait_until(lambda: window.live_page.grid_replay.offset_label.text().startswith("−0"))
    save_screenshot(window, "wall", delay_s=0)

    window.add_camera()
    dialog = QApplication.activeModalWidget()
    dialog.connection_form.name_field.setText("Day room")
    dialog.connection_form.address_field.setText(lounge_camera.url)
    dialog.connection_form.test_button.click()
    wait_until(lambda: dialog.connection_form.preview.image)
    save_screenshot(dialog, "add-camera")
    dialog.reject()

    wait_until(lambda: context.local_engine.store.get_incident(alarm.id).clip == "whole")
    context.send_command(AcknowledgeIncident(incident_id=alarm.id))
    context.send_command(
        SetVerdict(incident_id=alarm.id, verdict="real", note="Tripped on the rug. Helped up, not hurt.")
    )
    window.open_incident(context.local_engine.store.get_incident(alarm.id))
    save_screenshot(dialog := QApplication.activeModalWidget(), "incident", delay_s=5)
    dialog.reject()

    context.resolve_alarms(context.state.alarms)
    window.show_camera("lounge")
    window.live_page.detail.rewind_button.click()
    wait_until(lambda: window.live_page.detail.rewind_panel.player.view.image)
    save_screenshot(window, "rewind")

    saved_camera = context.settings.current.find_camera("lounge")
    settings = DetectionSettings(kinds=("intrusion", "unusual"), zones=ZONES)
    context.send_command(SaveCamera(camera=saved_camera.model_copy(update={"watch": settings})))
    window.show_camera("lounge")
    window.live_page.detail.settings_button.click()
    save_screenshot(dialog := QApplication.activeModalWidget(), "camera-settings", delay_s=2)
    dialog.tabs.setCurrentIndex(1)
    dialog.zone_editor.zone_list.setCurrentRow(1)
    save_screenshot(dialog, "zones")
    dialog.reject()


if __name__ == "__main__":
    OUTPUT_DIRECTORY = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "images"
    with tempfile.TemporaryDirectory() as temporary_directory, RtspServer() as server:
        screen = Path(temporary_directory, "screen.json")
        screen.write_text('{"screens": [{"width": 1366, "height": 768}]}')
        os.environ["QT_QPA_PLATFORM"] = f"offscreen:configfile={screen}"
        os.environ["LIGHTANOMALY_MODEL_CACHE"] = str(get_cache_directory())
        os.environ["LIGHTANOMALY_HOME"] = temporary_directory
        os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        # Make the screenshots independent of this machine's load and audio output.
        ThroughputStats.update_overload_state = lambda *_: None
        sound.play_sound, sound.diagnose_audio_output = lambda *_: None, lambda: None
        apply_theme(QApplication([]))
        window = open_window(*sys.argv[2:3])
        window.context.settings.update_values(operator="Night desk")
        window.weights_banner.clear_message()
        window.resize(1366, 768)
        window.show()
        try:
            capture_demo(window)
            capture_cameras(window, server, Path(temporary_directory))
        finally:
            shut_down_window(window)
