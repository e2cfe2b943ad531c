"""Rule-based kinds in the window: score history, alarms and box labels."""

from itertools import combinations

import numpy as np

from lightanomaly.live.api import commands as c
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.ui.widgets import frame_view
from tests.support.live import RecordingListener
from tests.support.window import wait_until


def open_paused(window, shared):
    engine = window.context.local_engine
    engine.settings.update_values(watch=DetectionSettings(kinds=("intrusion", "loitering"), loiter_s=2))
    camera_id = engine.open_source(str(shared / "footage/umn/normal/scene2-walk-3.mp4"))
    engine.send_command(c.SetPlaying(camera_id=camera_id, playing=False))
    return engine, camera_id


def play_until(qtbot, engine, camera_id, target_s):
    engine.send_command(c.SetSpeed(camera_id=camera_id, speed=8))
    engine.send_command(c.SetPlaying(camera_id=camera_id, playing=True))
    wait_until(qtbot, lambda: max(engine.get_score_history(camera_id).times, default=0) >= target_s)
    engine.send_command(c.SetPlaying(camera_id=camera_id, playing=False))


def test_site_kind_scores_are_continuous_with_lightanomalynet(qtbot, start_window, shared):
    window = start_window(model="lightanomalynet")
    engine, camera_id = open_paused(window, shared)
    play_until(qtbot, engine, camera_id, 4)
    assert min(engine.get_score_history(camera_id).scores["intrusion"][-10:]) > 0


def test_baseline_or_model_change_does_not_repeat_site_alarms(qtbot, window, shared):
    engine, camera_id = open_paused(window, shared)
    listener = RecordingListener()
    listener.receives_file_incidents = True
    engine.add_listener(listener)
    play_until(qtbot, engine, camera_id, 5)
    for change, target_s in (
        (c.FitMotionBaseline(camera_id=camera_id, folder=None), 10),
        (c.SetModel(model="lightanomalynet"), 15),
    ):
        engine.send_command(change)
        play_until(qtbot, engine, camera_id, target_s)
    kinds = [incident.kind for incident in listener.get_incidents("raised")]
    assert (kinds.count("intrusion"), kinds.count("loitering")) == (1, 1)
    assert engine.get_score_history(camera_id).scores["loitering"][-1] == 1


def test_adjacent_box_labels_do_not_overlap(qtbot, window, monkeypatch):
    chip_rects, original_draw = [], frame_view.draw_chip
    monkeypatch.setattr(
        frame_view, "draw_chip", lambda *a, **k: chip_rects.append(original_draw(*a, **k)) or chip_rects[-1]
    )
    qtbot.addWidget(view := frame_view.FrameView())
    view.resize(640, 360)
    view.set_image(np.zeros((360, 640), np.uint8))
    view.set_overlays(
        frame_view.BoxOverlay((left, top, left + 0.05, 0.9), "Intrusion", True)
        for left in (0.4, 0.45, 0.5)
        for top in (0.0, 0.5)
    )
    view.grab()
    assert len(chip_rects) == 6 and not any(chip_rect.isEmpty() for chip_rect in chip_rects)
    assert not any(a.intersects(b) for a, b in combinations(chip_rects, 2))
