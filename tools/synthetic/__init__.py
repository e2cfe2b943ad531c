"""Renders synthetic scenes of articulated people with ground truth, for the demo, pretraining and tests."""

from tools.synthetic.actor import GroundTruthEvent
from tools.synthetic.distractors import DISTRACTORS, create_distractor
from tools.synthetic.generator import ACTION_GROUPS, ACTIONS, generate_scene
from tools.synthetic.scene import GroundTruthPerson, Overlay, Scene

__all__ = [
    "ACTIONS",
    "ACTION_GROUPS",
    "DISTRACTORS",
    "GroundTruthEvent",
    "GroundTruthPerson",
    "Overlay",
    "Scene",
    "create_distractor",
    "generate_scene",
]
