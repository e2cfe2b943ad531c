"""Fixtures and helpers that drive the real window on the real engine. Import fixtures into conftest.py."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QDialog

from lightanomaly.incidents.models import Incident
from lightanomaly.inference.bundle import load_bundle, seal_bundle
from lightanomaly.live.api.commands import SaveCamera
from lightanomaly.notifications import sound
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.app import open_window, shut_down_window
from lightanomaly.vision.kinds import SENSITIVITIES
from tests.support import polling
from tests.support.rtsp import make_clip
from tests.support.scenes import create_sensor_noise
from tools.synthetic.video import write_video

TIMEOUT_MS = 60_000


@pytest.fixture
def played_sounds(monkeypatch):
    """Replace audio output, and return the list of the sound names played."""
    playback_log = []
    monkeypatch.setattr(sound, "play_sound", lambda name, should_stop: playback_log.append(name))
    return playback_log


@pytest.fixture
def start_window(qtbot, played_sounds, tmp_path, monkeypatch):
    """Return a factory that opens a window on the test's state directory."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    windows = []

    def create_window(**options):
        windows.append(window := open_window(**options))
        window.resize(1366, 700)
        window.show()
        activate_window(qtbot, window)
        return window

    yield create_window
    for window in windows:
        assert shut_down_window(window)
        window.deleteLater()


@pytest.fixture
def window(start_window):
    return start_window()


@pytest.fixture(scope="session")
def low_threshold_model(tmp_path_factory):
    """Return the path of a LightAnomalyNet bundle with thresholds so low that any motion is a fall."""
    bundle, directory = load_bundle("lightanomalynet"), tmp_path_factory.mktemp("models") / "low-threshold"
    shutil.copytree(bundle.directory, directory)
    kinds = ("fall", *bundle.manifest.kinds[1:])
    thresholds = {
        level: dict.fromkeys(kinds, 1.0) | {"fall": 1e-6 / 2**n} for n, level in enumerate(SENSITIVITIES)
    }
    seal_bundle(directory, bundle.manifest.model_copy(update={"kinds": kinds, "thresholds": thresholds}))
    return str(directory)


@pytest.fixture
def low_threshold_window(start_window, low_threshold_model):
    return start_window(model=low_threshold_model)


def write_moving_block_clip(path, start_times_s=(0.6,), duration_s=2.0):
    """Write a static scene that a white block crosses for 0.6 s from each of `start_times_s`."""
    background = np.random.default_rng(1).integers(60, 200, (18, 32, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    noise = create_sensor_noise()

    def render_frame(time):
        image = background.copy()
        for left in (round(60 + (time - start) * 250) for start in start_times_s if 0 <= time - start < 0.6):
            image[50:140, left : left + 30] = 255
        return noise(image, time)

    return write_video(path, render_frame, duration_s, fps=10)


def add_camera(window, server, directory, name, camera_id="hall", has_motion=False):
    """Publish an RTSP stream and save it as a camera. Return the publisher."""
    video = write_moving_block_clip(
        directory / f"{camera_id}-drawn.mp4", start_times_s=(1.5,) if has_motion else (), duration_s=3
    )
    # In the loop, motion never pauses long enough to end the event, so there is exactly one alarm.
    publisher = server.add_camera(
        camera_id, make_clip(directory / f"{camera_id}.mp4", video, seconds=3, rate=10)
    )
    assert window.context.send_command(
        SaveCamera(camera=Camera(id=camera_id, name=name, source=publisher.url))
    )
    return publisher


def wait_for_camera_state(qtbot, window, camera_id, state):
    """Wait until the camera is in `state`, and return its snapshot."""
    return wait_until(qtbot, lambda: (c := window.context.cameras.get(camera_id)) and c.state == state and c)


def wait_until(qtbot, condition):
    """Run the Qt event loop until `condition` returns a true value, and return that value."""
    return polling.wait_until(
        condition, TIMEOUT_MS / 1000, sleep=lambda delay_s: qtbot.wait(round(delay_s * 1000))
    )


def activate_window(qtbot, widget):
    """Retry activation: without a window manager, any newly shown window takes the focus."""
    wait_until(qtbot, lambda: widget.isActiveWindow() or widget.activateWindow())


def wait_for_dialog(qtbot, parent, dialog_class=QDialog):
    """Wait for a visible `dialog_class` child of `parent`, activate it and return it."""
    dialog = wait_until(
        qtbot, lambda: next((d for d in reversed(parent.findChildren(dialog_class)) if d.isVisible()), None)
    )
    activate_window(qtbot, dialog)
    return dialog


def click_button(qtbot, parent, text):
    """Click the only visible button whose text starts with `text`."""

    def has_matching_text(button):
        return button.isVisible() and button.text().replace("&", "").strip().startswith(text)

    (button,) = wait_until(
        qtbot, lambda: list(filter(has_matching_text, parent.findChildren(QAbstractButton)))
    )
    assert button.isEnabled(), f"{text} is disabled"
    # A checkbox accepts clicks only on its indicator and label.
    position = button.rect().center()
    position.setX(min(position.x(), 8))
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton, pos=position)


def save_dialog(qtbot, dialog):
    """Click a SavingDialog's save button, and wait until the dialog is accepted."""
    with qtbot.waitSignal(dialog.accepted, timeout=TIMEOUT_MS):
        qtbot.mouseClick(dialog.save_button, Qt.MouseButton.LeftButton)


def click_row(qtbot, window, row_index, modifier=Qt.KeyboardModifier.NoModifier):
    """Click a row of the alarm list."""
    view = window.live_page.alarm_list.view
    position = view.visualRect(view.model().index(row_index, 0)).center()
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, modifier, position)


def raise_alarms(window, kind, camera_name, count=1, jpeg=None, **fields):
    """Raise `count` live alarms in the window's engine, as the analysis would, and return them."""
    manager = window.owned_engine._incident_manager
    fields = {
        "camera_id": camera_name.lower(),
        "camera_name": camera_name,
        "kind": kind,
        "score": 0.9,
    } | fields
    with manager.batch_changes():
        return [manager.create_incident(Incident(**fields), jpeg) for _ in range(count)]
