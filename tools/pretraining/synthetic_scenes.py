"""Samples synthetic training scenes, with extra weight on actions that are easily confused with events."""

import random

from tools.synthetic import Scene, generate_scene

SYNTHETIC_DATASET = "drawn"
_ACTION_WEIGHTS = {
    "everyday": 21, "fall": 22, "violence": 6, "assault": 11, "grapple": 2, "run": 3,
    "greet": 4, "embrace": 6, "pat": 1, "throng": 4, "hug": 1,
    "crouch": 2, "tie_shoe": 2, "pick_up": 2, "sit_hard": 3, "lie_floor": 4, "lie_down": 2, "jump": 1,
    "slide_bed": 2, "nuisance": 3, "insect": 1, "shadows": 1, "shake": 1,
}  # fmt: skip


def create_training_scene(seed: int, size: tuple[int, int] = (320, 240)) -> Scene:
    """Return the scene for `seed`, with its action drawn by `_ACTION_WEIGHTS`."""
    (action,) = random.Random(seed).choices(list(_ACTION_WEIGHTS), list(_ACTION_WEIGHTS.values()))
    return generate_scene(seed, action, size)
