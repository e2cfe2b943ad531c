"""Faults raised by tamper detection and by a low frame rate."""

import time

from lightanomaly.live.api.commands import AcknowledgeFault, SetArmed
from tests.support.polling import wait_until
from tests.support.rtsp import NOISE_FILTER, SCENE_FILTER, make_clip

TAMPER_START_S = 5
TAMPER_ENABLE_OPTION = f"enable='between(t,{TAMPER_START_S},17)'"
FILTER_BY_CONDITION = {
    "empty": NOISE_FILTER,
    "frozen": f"{NOISE_FILTER},trim=end={TAMPER_START_S},tpad=stop=-1:stop_mode=clone",
    "covered": f"drawbox=c=gray:t=fill:{TAMPER_ENABLE_OPTION},{NOISE_FILTER}",
    "sprayed": f"gblur=sigma=12:{TAMPER_ENABLE_OPTION},{NOISE_FILTER}",
    "turned": f"format=yuv444p,rotate=2:{TAMPER_ENABLE_OPTION},{NOISE_FILTER}",
    "dark": f"lutyuv=y=16+(val-16)/8:{TAMPER_ENABLE_OPTION},{NOISE_FILTER}",
    "black": f"drawbox=c=black:t=fill:{TAMPER_ENABLE_OPTION},{NOISE_FILTER}",
}


def test_tampering_raises_fault_and_empty_or_dark_scene_does_not(rtsp, fake_pipeline, start_engine, tmp_path):
    clips = {
        n: make_clip(tmp_path / f"{n}.mp4", f"{SCENE_FILTER},{v}", 50, rate=5)
        for n, v in FILTER_BY_CONDITION.items()
    }
    engine, start_time = start_engine(), {}
    for name, clip in clips.items():
        engine.save_camera(name, rtsp.add_camera(name, clip).url)
        start_time[name] = time.monotonic() + TAMPER_START_S
    for name in ("covered", "sprayed", "black"):
        engine.wait_for_camera_state(name, "covered")
    assert not wait_until(lambda: engine.find_fault("covered", "covered")).quiet
    assert not wait_until(lambda: engine.find_fault("covered", "black")).quiet
    assert wait_until(lambda: engine.find_fault("dark", "dark")).quiet
    engine.wait_for_camera_state("frozen", "frozen")
    wait_until(lambda: [fault.kind for fault in engine.get_state().faults] == ["frozen"])

    wait_until(lambda: engine.listener.get_camera_states("black")[-1] == "live")
    reported_states = {name: engine.listener.get_camera_states(name) for name in clips}
    assert reported_states == {
        **{name: ["live"] for name in ("empty", "dark")},
        **{name: ["live", "covered", "live"] for name in ("covered", "sprayed", "black")},
        "turned": ["live", "moved", "live"],
        "frozen": ["live", "frozen"],
    }
    for name, state, changed_at in engine.listener.states:
        assert state in ("live", "overloaded") or changed_at - start_time[name] < (
            15 if state == "frozen" else 10
        )
    assert sum(fault.kind == "dark" and is_active for fault, is_active in engine.listener.faults) == 1


def test_low_frame_rate_raises_fault(rtsp, fake_pipeline, start_engine, tmp_path):
    clip, engine = make_clip(tmp_path / "a.mp4", f"{SCENE_FILTER},{NOISE_FILTER}", 30, rate=1), start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", clip).url)
    wait_until(lambda: engine.find_fault("overloaded", "hall"))
    assert "under 2 pictures a second" in engine.get_state().cameras[0].cause


def test_acknowledgement_accepts_new_view_and_disarmed_camera_fault_is_quiet(
    rtsp, fake_pipeline, start_engine, tmp_path
):
    clip = make_clip(
        tmp_path / "a.mp4",
        f"{SCENE_FILTER},format=yuv444p,rotate=2:enable='gt(t,5)',{NOISE_FILTER}",
        40,
        rate=5,
    )
    camera, engine = rtsp.add_camera("hall", clip), start_engine()
    engine.save_camera("hall", camera.url)
    engine.send_command(AcknowledgeFault(fault_id=wait_until(lambda: engine.find_fault("moved", "hall")).id))
    wait_until(lambda: not engine.get_state().faults, timeout_s=5)
    engine.send_command(SetArmed(armed=False))
    camera.stop()
    assert wait_until(lambda: engine.find_fault("offline", "hall")).quiet
    engine.send_command(SetArmed())
    wait_until(lambda: not engine.find_fault("offline", "hall").quiet)
