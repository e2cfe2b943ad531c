"""Counts a model's alarms on synthetic scenes whose seeds neither training nor the tests use.

Usage: python -m benchmarks.drawn [--model NAME]
"""

import argparse
from multiprocessing import Pool
from pathlib import Path

import cv2

from benchmarks.common import ResultRow, get_cached_path, print_table
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.scan.single_file import scan_file
from tools.synthetic import ACTION_GROUPS, create_distractor, generate_scene
from tools.synthetic.video import write_video

_FIRST_SEED, _CLIP_COUNT = 2**42, 60
_OVERLAYS = ("foliage", "cars", "snow", "rain", "shake")
_LOW_POSTURE_ACTIONS = ("tie_shoe", "pick_up", "crouch", "sit_hard", "lie_down", "lie_floor")
_CLIP_SETS = {
    "falls": (tuple(action for action in ACTION_GROUPS["fall"] if action.startswith("fall")), (), "fall"),
    "fights": (ACTION_GROUPS["violence"], (), "violence"),
    "bending, sitting and lying down": (_LOW_POSTURE_ACTIONS, (), None),
    "friendly and lively people": (("hug", "embrace", "greet", "pat", "throng", "jump"), (), None),
    "people behind weather, leaves, cars or shake": (("walk", "chat", "bend", "sit"), _OVERLAYS, None),
}
"""For each set: its actions, its overlays, and the kind of alarm that is expected."""


def _raises_alarm(name: str, index: int, model: str | None) -> bool:
    cv2.setNumThreads(1)
    actions, overlays, kind = _CLIP_SETS[name]
    action, seed = actions[index % len(actions)], _FIRST_SEED + index

    def write_file(path: Path) -> None:
        scene = generate_scene(seed, action, figure=0.3 + index % 7 / 20)
        if overlays:
            scene.overlays.append(create_distractor(overlays[index % len(overlays)], seed))
        write_video(path, scene.render_frame, min(scene.duration_s, 10), 10)

    events = scan_file(get_cached_path(f"{name[:5]}-{seed}.mp4", write_file), load_bundle(model)).events
    return any(kind in (None, event.kind) for event in events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model")
    model, rows = parser.parse_args().model, []
    with Pool() as pool:
        for name, (_, _, kind) in _CLIP_SETS.items():
            alarm_count = sum(
                pool.starmap(_raises_alarm, [(name, index, model) for index in range(_CLIP_COUNT)])
            )
            rows.append(
                ResultRow(name, f"{alarm_count} of {_CLIP_COUNT} alarm", target="all" if kind else "none")
            )
    print_table(rows)


if __name__ == "__main__":
    main()
