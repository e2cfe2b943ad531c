"""PlaybackController commands, on a real file with a recording sink."""

import threading
import time

import pytest

from lightanomaly.video.file.source import FileSource
from lightanomaly.video.playback import PlaybackController, PlaybackSink
from tests.support.media import (
    FRAME_RATE,
    H264_OPTIONS,
    read_frame_number,
    write_numbered_video,
)
from tests.support.polling import wait_until

FRAME_COUNT = 4 * FRAME_RATE


class RecordingSink(PlaybackSink):
    """Records the number of each presented or observed frame."""

    def __init__(self, preroll_s=0.0, delay_s=0.0, skipped_interval=(0, 0)):
        self.preroll_s, self.delay_s, self.skipped_interval = preroll_s, delay_s, skipped_interval
        self.presented, self.observed, self.errors = [], [], []
        self.failing_number = None

    def present_frame(self, frame):
        if (number := read_frame_number(frame)) == self.failing_number:
            self.failing_number = None
            raise OSError("injected failure")
        self.presented.append(number)
        time.sleep(self.delay_s)

    def observe_frame(self, frame):
        self.observed.append(read_frame_number(frame))

    def get_preroll_start(self, time_s):
        return max(0.0, time_s - self.preroll_s)

    def get_skip_target(self, time_s):
        start_s, end_s = self.skipped_interval
        return end_s if start_s <= time_s < end_s else time_s

    def on_error(self, error):
        self.errors.append(error)


@pytest.fixture(scope="module")
def video_path(tmp_path_factory, needs_ffmpeg):
    return write_numbered_video(tmp_path_factory.mktemp("playback") / "numbered.mp4")


@pytest.fixture
def start_controller(video_path):
    running_states = []

    def start_playback(sink, can_drop_frames=False, path=video_path):
        source = FileSource(path)
        controller = PlaybackController(sink, source.duration_s, can_drop_frames=can_drop_frames)
        thread = threading.Thread(target=controller.run, args=(source,))
        thread.start()
        running_states.append((controller, thread, source))
        return controller

    yield start_playback
    for controller, thread, source in running_states:
        controller.stop()
        thread.join()
        source.close()


def play_to_end(controller, speed, start_s=0.0):
    controller.set_speed(speed)
    controller.seek(start_s)
    controller.set_playing(True)
    wait_until(lambda: controller.has_ended)


def test_lossless_playback_presents_every_frame_to_a_slow_sink(start_controller):
    sink = RecordingSink(delay_s=0.005)
    controller = start_controller(sink)
    play_to_end(controller, speed=1000)
    assert sink.presented == list(range(FRAME_COUNT))
    assert not controller.is_playing


def test_lossy_playback_seeks_ahead_and_presents_the_last_frame(start_controller):
    sink = RecordingSink(delay_s=0.3)
    play_to_end(start_controller(sink, can_drop_frames=True), speed=8)
    assert sink.presented == sorted(sink.presented)
    assert sink.presented[-1] == FRAME_COUNT - 1
    assert len(sink.presented) + len(sink.observed) < FRAME_COUNT / 2


def test_seek_passes_preroll_frames_to_the_sink(start_controller):
    sink = RecordingSink(preroll_s=0.2)
    start_controller(sink).seek(2.02)
    wait_until(lambda: sink.presented)
    assert (sink.observed, sink.presented) == ([45, 46, 47, 48, 49], [50])


def test_steps_move_by_frames_at_a_variable_frame_rate(start_controller, tmp_path):
    vfr_options = ("-vf", "select='lt(n,30)+not(mod(n,7))'", "-vsync", "vfr")
    sink = RecordingSink()
    controller = start_controller(
        sink, path=write_numbered_video(tmp_path / "vfr.mp4", *vfr_options, *H264_OPTIONS)
    )
    controller.seek(2.0)
    for frame_count, expected in ((0, 49), (-3, 29), (2, 42), (-1000, 0), (1, 1)):
        controller.step_frames(frame_count)
        wait_until(lambda: sink.presented[-1:] == [expected] and not controller.is_interrupted)  # noqa: B023
        assert controller.position_s == pytest.approx(expected / FRAME_RATE)


def test_playing_after_the_end_restarts_from_the_first_frame(start_controller):
    sink = RecordingSink()
    controller = start_controller(sink)
    play_to_end(controller, speed=1000, start_s=99)
    controller.set_playing(True)
    wait_until(lambda: controller.has_ended)
    assert sink.presented == [FRAME_COUNT - 1, *range(FRAME_COUNT)]


def test_skip_target_omits_the_interval(start_controller):
    sink = RecordingSink(skipped_interval=(0.99, 3.0))
    play_to_end(start_controller(sink), speed=1000)
    assert sink.presented == [*range(25), *range(75, FRAME_COUNT)]


def test_error_pauses_and_playing_retries_at_the_same_position(start_controller):
    sink = RecordingSink()
    sink.failing_number = 40
    controller = start_controller(sink)
    controller.set_speed(1000)
    controller.seek(0)
    controller.set_playing(True)
    wait_until(lambda: sink.errors)
    assert not controller.is_playing and not controller.has_ended
    controller.set_playing(True)
    wait_until(lambda: controller.has_ended)
    assert sink.presented == list(range(FRAME_COUNT))
