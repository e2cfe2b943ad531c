"""Changes the background, texture and bystanders of close-ups, so that only the action predicts the label."""

import random

import torch
from torch.nn import functional

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_INPUT_PX
from tools.pretraining.augmentation import FrameBatch, compute_foreground_matte


def _broadcast_flags(flags: torch.Tensor) -> torch.Tensor:
    return flags.view(-1, 1, 1, 1)


def _compute_motion_matte(pixels: FrameBatch) -> FrameBatch:
    """Return a coarse matte from frame differences, for clips with no background. Camera motion makes it all
    1.
    """
    motion_magnitude = functional.avg_pool2d((pixels[:, 2:] - pixels[:, :-2]).abs_().amax(1, keepdim=True), 8)
    dilated_motion = functional.max_pool2d(
        (10 * motion_magnitude / (motion_magnitude.amax((2, 3), keepdim=True) + 1e-3) - 1).clamp_(0, 1),
        3,
        1,
        1,
    )
    cells = dilated_motion.shape[-1]
    dilated_motion[..., cells // 4 : -cells // 4, cells * 3 // 8 : -cells * 3 // 8] = (
        1  # Always keep the center, where the subject may be standing still.
    )
    return functional.interpolate(dilated_motion, pixels.shape[-1], mode="bilinear")


def _flatten_texture(pixels: FrameBatch) -> FrameBatch:
    """Blend toward a uniform intensity. Synthetic and real silhouettes look alike, which narrows the domain
    gap.
    """
    gray_level, flatten_weight = torch.rand(2, len(pixels), 1, 1, 1, device=pixels.device)
    return torch.lerp(pixels, gray_level**2, 0.6 + 0.4 * flatten_weight)


def apply_copy_paste(
    pixels: FrameBatch, backgrounds: FrameBatch, has_matte: torch.Tensor, action_labels: torch.Tensor
) -> None:
    """In place, swap the background of half the samples, and paste a normal bystander onto a quarter.

    The footage has few normal people who touch or overlap. Without pasted ones, any pair scores as a fight.
    """
    half_count, quarter = len(pixels) // 2, len(pixels) // 4
    matte = compute_foreground_matte(pixels[:half_count], backgrounds[:half_count], has_matte[:half_count])
    pixels[:quarter:2] = torch.lerp(
        pixels[:quarter:2], _flatten_texture(pixels[:quarter:2]), matte[:quarter:2]
    )
    pasted_pixels = pixels[:quarter].clone()
    foreground_matte = torch.where(
        _broadcast_flags(has_matte[:half_count]), matte, _compute_motion_matte(pixels[:half_count])
    )
    pixels[:half_count] = torch.lerp(backgrounds[-half_count:], pixels[:half_count], foreground_matte)
    background_rows = slice(half_count - quarter // 2, half_count - quarter // 2 + quarter)
    alpha = matte[:quarter] * _broadcast_flags((action_labels[:quarter] == 0).all(1))
    shift = random.randint(-CLASSIFIER_INPUT_PX // 4, CLASSIFIER_INPUT_PX // 4)
    # Do not occlude an event.
    alpha = alpha * _broadcast_flags(
        (action_labels[background_rows] <= 0).all(1) | (abs(shift) > CLASSIFIER_INPUT_PX // 6)
    )
    pixels[background_rows] = torch.lerp(
        pixels[background_rows], pasted_pixels.roll(shift, 3), alpha.roll(shift, 3)
    )
