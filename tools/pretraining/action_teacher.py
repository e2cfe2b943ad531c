"""Scores each real close-up against action descriptions with X-CLIP, giving model-labelled distillation
targets.

X-CLIP was trained on Kinetics, which covers far more actions than the footage. Only its scores are stored.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoTokenizer, XCLIPModel

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_LAGS
from tools.pretraining import training_loop
from tools.pretraining.augmentation import crop_samples
from tools.pretraining.closeup_planning import compute_crop_transforms, plan_closeups
from tools.pretraining.frame_store import read_sequences
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET
from tools.pretraining.training_loop import DEVICE

TEACHER_MODEL = "microsoft/xclip-base-patch32"
VIOLENT_ACTIONS = (
    "punching person (boxing)", "wrestling", "slapping", "headbutting", "side kick", "drop kicking",
    "people fighting",
)  # fmt: skip
NONVIOLENT_ACTIONS = (
    "hugging", "shaking hands", "kissing", "waiting in line", "walking", "talking", "jogging", "sitting",
    "standing", "ice skating", "tango dancing", "clapping", "waving", "pointing", "stretching arm",
)  # fmt: skip
_OTHER_ACTIONS = (
    "faceplanting", "falling over", "lying on the floor", "sleeping", "crawling", "squat", "lunge", "push up",
    "situp", "yoga", "bending back", "tying shoes", "picking something up", "cleaning floor", "making bed",
    "moving furniture", "carrying a box", "pushing cart", "jumping", "somersaulting", "capoeira", "high kick",
    "tai chi", "punching bag", "sword fighting", "throwing ball", "breakdancing", "celebrating", "a crowd",
    "riding a bike", "driving car", "texting", "using computer", "an empty room",
)  # fmt: skip
ACTIONS = (*VIOLENT_ACTIONS, *NONVIOLENT_ACTIONS, *_OTHER_ACTIONS)
_INPUT_FRAME_INDICES = np.rint(np.linspace(0, len(CLASSIFIER_LAGS) - 1, 8)).astype(int).tolist()
"""The eight evenly spaced frames of a close-up that X-CLIP takes."""


def _create_scorer() -> Callable[[torch.Tensor], torch.Tensor]:
    """Load X-CLIP, and return a function from gray close-ups to one logit per entry of `ACTIONS`."""
    model = XCLIPModel.from_pretrained(TEACHER_MODEL).eval()
    tokens = AutoTokenizer.from_pretrained(TEACHER_MODEL)(list(ACTIONS), padding=True)
    actions = model.text_projection(model.text_model(**tokens.convert_to_tensors("pt")).pooler_output)
    precision = torch.float16 if DEVICE == "cuda" else torch.float32
    model, actions = model.to(DEVICE, precision), functional.normalize(actions.to(DEVICE))
    mean = torch.tensor([0.485, 0.456, 0.406], device=DEVICE).view(3, 1, 1)
    std = torch.tensor([0.229, 0.224, 0.225], device=DEVICE).view(3, 1, 1)

    def score_actions(gray_frames: torch.Tensor) -> torch.Tensor:
        pixels = ((gray_frames.flatten(0, 1)[:, None] - mean) / std).to(precision)
        frames = model.visual_projection(model.vision_model(pixel_values=pixels).pooler_output)
        videos = model.mit(frames.unflatten(0, gray_frames.shape[:2])).pooler_output
        return 100 * functional.normalize(videos.float()) @ actions.T

    return score_actions


@torch.inference_mode()
def label_closeups(work_directory: Path, batch_size: int = 256) -> None:
    """Write closeups.npz: the planned close-ups and their teacher scores, which are 0 if synthetic."""
    sequences, frames, score_actions = (
        read_sequences(work_directory / "store"),
        training_loop.load_frames(work_directory / "store"),
        _create_scorer(),
    )
    closeups = plan_closeups(sequences)
    real_indices = np.flatnonzero(
        np.array([sequence.dataset_name != SYNTHETIC_DATASET for sequence in sequences])[closeups["reel"]]
    )
    scores = np.zeros((len(closeups), len(ACTIONS)), np.float16)
    for rows in np.split(real_indices, range(batch_size, len(real_indices), batch_size)):
        frame_indices = torch.tensor(closeups["frames"][rows][:, [*_INPUT_FRAME_INDICES, -1]], device=DEVICE)
        crops = torch.tensor(compute_crop_transforms(closeups["square"][rows]), device=DEVICE)
        scores[rows] = score_actions(crop_samples(frames, frame_indices, crops, 224)[0]).cpu().numpy()
    np.savez(work_directory / "closeups.npz", closeups=closeups, scores=scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    label_closeups(parser.parse_args().work)
