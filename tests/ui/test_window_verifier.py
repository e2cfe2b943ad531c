"""The verifier in the window: installing its weights, and the peaks that it dismisses."""

import shutil

from PySide6.QtWidgets import QFileDialog

from lightanomaly.inference.bundle import load_bundle, seal_bundle
from lightanomaly.inference.verifier.backbone import BACKBONES
from lightanomaly.live.api.commands import SetSpeed
from lightanomaly.vision.kinds import SENSITIVITIES
from tests.support.scenes import DEMO_PATH
from tests.support.window import click_button, wait_for_camera_state, wait_for_dialog, wait_until


def test_banner_reports_a_failed_installation_and_then_its_success(
    qtbot, start_window, tmp_path, monkeypatch
):
    monkeypatch.setenv("LIGHTANOMALY_MODEL_CACHE", str(tmp_path / "weights"))
    window = start_window()
    banner = window.weights_banner
    assert banner.isVisible() and "not installed" in banner.get_text()
    click_button(qtbot, banner, "Install from a folder")
    dialog = wait_for_dialog(qtbot, banner, QFileDialog)
    dialog.setDirectory(str(tmp_path))
    dialog.accept()
    wait_until(qtbot, lambda: "has no .safetensors file" in banner.get_text())

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    click_button(qtbot, banner, "Download")
    assert banner.progress_bar.isVisible()
    # These files appear before the child process has started, so it has nothing to download.
    for backbone in BACKBONES:
        backbone.converted_path.touch()
    wait_until(qtbot, lambda: "is installed" in window.message_banner.get_text())
    assert not banner.isVisible()


def test_dismissed_peak_is_plotted_and_raises_no_alarm(verifier_weights, qtbot, start_window, tmp_path):
    bundle = load_bundle()
    directory = shutil.copytree(bundle.directory, tmp_path / "strict")
    thresholds = {level: dict.fromkeys(bundle.manifest.kinds, 1.0) for level in SENSITIVITIES}
    seal_bundle(directory, bundle.manifest.model_copy(update={"thresholds": thresholds}))
    window = start_window(model=str(directory))
    assert not window.weights_banner.isVisible()
    window.source_opener.open_sources([DEMO_PATH])
    camera_id = wait_until(qtbot, lambda: window.context.state.cameras)[0].id
    window.context.send_command(SetSpeed(camera_id=camera_id, speed=8))
    wait_for_camera_state(qtbot, window, camera_id, "ended")
    detail = window.live_page.detail
    wait_until(
        qtbot, lambda: detail.plot and max(detail.plot.dismissed_markers.getData()[1], default=0) > 0.5
    )
    assert not window.context.state.alarms
