"""Crops training samples from the frame store and applies camera, lighting and occlusion augmentations.

Spatial constants are in normalized coordinates, from -1 to 1. `lags_s` is each frame's age in seconds.
"""

import random
from collections.abc import Callable
from functools import cache, partial

import torch
from torch.nn import functional

from lightanomaly.inference.lighttrack.heatmap import HEATMAP_STRIDE, STD_OFFSET
from tools.pretraining.detector_targets import ACTION_CHANNELS
from tools.pretraining.occlusion_overlays import OVERLAY_COUNT, OVERLAY_FRAME_COUNT, OVERLAY_TICK_COUNT
from tools.pretraining.person_labels import CLIP_POSITIVE, UNKNOWN

FrameBatch = torch.Tensor
"""Gray intensities from 0 to 1, with shape (samples, frames, rows, columns)."""


def _sample_uniform(pixels: FrameBatch, low: float, high: float, layer_count: int = 1) -> torch.Tensor:
    """Return uniform random values, one for each sample and layer, that broadcast against `pixels`."""
    return torch.empty(len(pixels), layer_count, 1, 1, device=pixels.device).uniform_(low, high)


def _sample_smooth_noise(pixels: FrameBatch, cell_count: int, layer_count: int = 1) -> torch.Tensor:
    """Return Gaussian noise on a grid of `cell_count` by `cell_count`, upsampled to the size of `pixels`."""
    coarse_noise = torch.randn(len(pixels), layer_count, cell_count, cell_count, device=pixels.device)
    return functional.interpolate(coarse_noise, pixels.shape[-1], mode="bilinear")


def _add_camera_shake(pixels: FrameBatch, lags_s: torch.Tensor) -> FrameBatch:
    """Simulate sway, pan and zoom. The last frame is not moved, because the boxes refer to it."""
    amplitude, drift_rate = _sample_uniform(pixels, -4.4, -2).exp(), _sample_uniform(pixels, -1, 1).relu()

    def sample_offset() -> torch.Tensor:
        phase = _sample_uniform(pixels, 0, 6.3)
        sway = (lags_s * _sample_uniform(pixels, 2, 22) + phase).sin() - phase.sin()
        return amplitude * sway * _sample_uniform(pixels, 0.2, 1) + lags_s * drift_rate * _sample_uniform(
            pixels, -0.3, 0.3
        )

    ramp = torch.linspace(-1, 1, pixels.shape[-1], device=pixels.device)
    zoom = 1 + lags_s * drift_rate * _sample_uniform(pixels, -0.15, 0.15)
    grid_x, grid_y = (ramp.view(shape) * zoom + sample_offset() for shape in ((1, 1, 1, -1), (1, 1, -1, 1)))
    grid = torch.stack(torch.broadcast_tensors(grid_x, grid_y), dim=-1).flatten(0, 1)
    warped_pixels = functional.grid_sample(
        pixels.flatten(0, 1)[:, None], grid, "bilinear", "reflection", True
    )
    return warped_pixels.view(pixels.shape)


def _add_swaying_occluder(pixels: FrameBatch, lags_s: torch.Tensor) -> FrameBatch:
    """Overlay an irregular textured shape that sways, like a branch or a flag."""
    mask = (
        _sample_smooth_noise(pixels, 3) * 1.3
        + _sample_smooth_noise(pixels, random.randint(8, 30))
        - _sample_uniform(pixels, 0.5, 1.6)
    )
    texture = _get_other_background(pixels) * _sample_uniform(pixels, 0.2, 1.2) + _sample_smooth_noise(
        pixels, random.randint(12, 50)
    ) * _sample_uniform(pixels, 0, 0.2)
    ramp = torch.linspace(-1, 1, pixels.shape[-1], device=pixels.device)
    bend = (_sample_smooth_noise(pixels, 4) * 0.5 + 1) * _sample_uniform(pixels, 0.03, 0.3)
    grid_x, grid_y = (
        ramp.view(shape)
        + bend * (lags_s * _sample_uniform(pixels, 2, 13) + _sample_uniform(pixels, 0, 6.3)).sin()
        for shape in ((1, 1, 1, -1), (1, 1, -1, 1))
    )
    grid = torch.stack([grid_x, grid_y], dim=-1).flatten(1, 2)
    warped_layers = functional.grid_sample(
        torch.cat([texture, mask], 1), grid, "bilinear", "reflection", True
    )
    texture, mask = (layer.reshape(pixels.shape) for layer in warped_layers.unbind(1))
    return torch.lerp(pixels, texture, (mask * 6).clamp(0, 1))


def _drop_frames(pixels: FrameBatch) -> FrameBatch:
    """Simulate dropped frames, and the ghosting of a slow shutter or a frame rate conversion."""
    repeat_mask = (
        _sample_uniform(pixels, 0, 1, pixels.shape[1] - 2) < _sample_uniform(pixels, -0.3, 0.4)
    ).float()
    interpolated_frames = torch.lerp(
        pixels[:, 1:-1], pixels[:, :-2], repeat_mask.maximum(_sample_uniform(pixels, -0.3, 0.4).relu())
    )
    return torch.cat([pixels[:, :1], interpolated_frames, pixels[:, -1:]], 1)


def _fade_background(pixels: FrameBatch) -> FrameBatch:
    mean_frame = pixels.mean(1, keepdim=True)
    return pixels - (mean_frame - mean_frame.mean((2, 3), keepdim=True)) * _sample_uniform(pixels, 0.3, 0.9)


def _reduce_resolution(pixels: FrameBatch) -> FrameBatch:
    downscaled_pixels = functional.interpolate(
        pixels, random.randint(pixels.shape[-1] // 4, pixels.shape[-1] // 2), mode="area"
    )
    return functional.interpolate(downscaled_pixels, pixels.shape[-1], mode="bilinear")


def _jitter_gamma(pixels: FrameBatch) -> FrameBatch:
    return torch.lerp(pixels, pixels * pixels, _sample_uniform(pixels, -1, 1))


def _jitter_tone_curve(pixels: FrameBatch) -> FrameBatch:
    return pixels + _sample_uniform(pixels, 0, 0.25) * torch.sin(
        pixels * _sample_uniform(pixels, 3, 10) + _sample_uniform(pixels, 0, 6.3)
    )


def _get_other_background(pixels: FrameBatch) -> FrameBatch:
    """Return the flipped last frame of the neighboring sample, as a source of texture."""
    return pixels[:, -1:].roll(1, 0).flip(2)


def _blend_texture(pixels: FrameBatch) -> FrameBatch:
    return torch.lerp(pixels, _get_other_background(pixels), _sample_uniform(pixels, 0, 0.3))


def _add_static_occluder(pixels: FrameBatch) -> FrameBatch:
    ramp = torch.linspace(-1, 1, pixels.shape[-1], device=pixels.device)
    grid_x = (ramp.view(1, 1, 1, -1) - _sample_uniform(pixels, -1, 1)).abs() < _sample_uniform(
        pixels, 0.05, 0.35
    )
    grid_y = (ramp.view(1, 1, -1, 1) - _sample_uniform(pixels, -0.3, 1)).abs() < _sample_uniform(
        pixels, 0.05, 0.3
    )
    return torch.where(grid_x & grid_y, _get_other_background(pixels), pixels)


def _add_moving_object(pixels: FrameBatch, lags_s: torch.Tensor) -> FrameBatch:
    """Overlay a rigid textured shape that crosses the frame like a car, as a moving negative example."""
    ramp = torch.linspace(-1, 1, pixels.shape[-1], device=pixels.device)
    size = _sample_uniform(pixels, 0.07, 0.45) * (lags_s * _sample_uniform(pixels, -0.6, 0.3)).exp()
    grid_x = (
        ramp.view(1, 1, 1, -1)
        - _sample_uniform(pixels, -0.9, 0.9)
        + lags_s * _sample_uniform(pixels, -0.8, 0.8)
    ) / size
    grid_y = (
        ramp.view(1, 1, -1, 1)
        - _sample_uniform(pixels, -0.9, 0.9)
        + lags_s * _sample_uniform(pixels, -0.4, 0.9)
    ) / size
    grid_x, grid_y = torch.broadcast_tensors(grid_x, grid_y * _sample_uniform(pixels, 0.8, 1.8))
    grid = torch.stack([grid_x * 0.35 + 0.5, grid_y * 0.35], dim=-1).flatten(1, 2)
    texture = functional.grid_sample(
        _get_other_background(pixels), grid, "nearest", align_corners=False
    ).view_as(pixels)
    return torch.where(grid_x**4 + grid_y**4 < 1, texture * _sample_uniform(pixels, 0.4, 1.6), pixels)


def _add_moving_blob(pixels: FrameBatch, lags_s: torch.Tensor) -> FrameBatch:
    """Overlay a moving shape of uniform intensity, like a shadow or an insect on the lens."""
    ramp = torch.linspace(-1, 1, 64, device=pixels.device)
    grid_x, grid_y = (
        ramp.view(shape)
        - _sample_uniform(pixels, -0.7, 0.7)
        + lags_s * (_sample_uniform(pixels, -1, 1) + lags_s * _sample_uniform(pixels, -0.5, 0.5))
        for shape in ((1, 1, 1, -1), (1, 1, -1, 1))
    )
    rotation = _sample_uniform(pixels, -1, 1) ** 3 * 2 + lags_s * _sample_uniform(pixels, -1.3, 1.3) ** 3
    grid_x, grid_y = (
        grid_x * rotation.cos() + grid_y * rotation.sin(),
        grid_y * rotation.cos() - grid_x * rotation.sin(),
    )
    size = _sample_uniform(pixels, -2, -0.3).exp()
    angle = torch.atan2(grid_y, grid_x) * _sample_uniform(pixels, 5, 11).floor() + _sample_uniform(
        pixels, 0, 1.5, pixels.shape[1]
    )
    amplitude = size * (1 + _sample_uniform(pixels, -0.8, 0.9).relu() * angle.cos().relu() ** 4)
    inside_mask = (
        1 - torch.hypot(grid_x * _sample_uniform(pixels, 1, 3), grid_y) / amplitude
    ) * _sample_uniform(pixels, 2.5, 12) + 0.5
    cover = functional.interpolate(inside_mask.clamp(0, 1), pixels.shape[-1], mode="bilinear")
    gray_level = (_sample_uniform(pixels, -1.5, 1.5) + 0.3).clamp(0.03, 0.97)
    return torch.lerp(pixels, gray_level, cover * _sample_uniform(pixels, 0.35, 1))


def _add_flickering_patch(pixels: FrameBatch) -> FrameBatch:
    """Replace a rectangle with changing noise, like a display, a flame or water."""
    ramp = torch.linspace(-1, 1, pixels.shape[-1], device=pixels.device)
    grid_x = (ramp.view(1, 1, 1, -1) - _sample_uniform(pixels, -1, 1)).abs() < _sample_uniform(
        pixels, 0.1, 0.6
    )
    grid_y = (ramp.view(1, 1, -1, 1) - _sample_uniform(pixels, -1, 1)).abs() < _sample_uniform(
        pixels, 0.1, 0.5
    )
    cell_count = random.randint(8, 70)
    warp_noise = torch.lerp(
        _sample_smooth_noise(pixels, cell_count),
        _sample_smooth_noise(pixels, cell_count, pixels.shape[1]),
        _sample_uniform(pixels, 0.2, 1),
    )
    return torch.where(
        grid_x & grid_y,
        (warp_noise * _sample_uniform(pixels, 0.5, 6) + _sample_uniform(pixels, -3, 1)).sigmoid(),
        pixels,
    )


def _add_uneven_lighting(pixels: FrameBatch) -> FrameBatch:
    return pixels * (_sample_smooth_noise(pixels, 4) * _sample_uniform(pixels, 0, 0.3)).exp()


def _add_lighting_step(pixels: FrameBatch) -> FrameBatch:
    depth = pixels.shape[1]
    is_before_cut = torch.arange(depth, device=pixels.device).view(1, -1, 1, 1) < _sample_uniform(
        pixels, 0, depth - 1
    )
    return (
        pixels
        * (
            is_before_cut * _sample_uniform(pixels, -0.9, 0.7) + _sample_uniform(pixels, -0.03, 0.03, depth)
        ).exp()
    )


def _add_snow(pixels: FrameBatch) -> FrameBatch:
    return torch.lerp(
        pixels,
        _sample_uniform(pixels, 0.5, 1),
        (_sample_smooth_noise(pixels, 80, pixels.shape[1]) > _sample_uniform(pixels, 1.5, 2.2)) * 0.7,
    )


def _add_insect(pixels: FrameBatch) -> FrameBatch:
    return torch.lerp(
        pixels,
        _sample_uniform(pixels, 0, 1),
        (_sample_smooth_noise(pixels, 5, pixels.shape[1]) * 3 - 3.5).clamp(0, 1),
    )


def _jitter_focus(pixels: FrameBatch) -> FrameBatch:
    blurred_pixels = functional.interpolate(
        functional.avg_pool2d(pixels, 3), pixels.shape[-1], mode="bilinear"
    )
    return torch.lerp(pixels, blurred_pixels, _sample_uniform(pixels, -0.5, 1))


def _reduce_contrast(pixels: FrameBatch) -> FrameBatch:
    return pixels * _sample_uniform(pixels, -1.2, 0.2).exp() + _sample_uniform(pixels, 0, 0.15)


def _add_sensor_noise(pixels: FrameBatch) -> FrameBatch:
    return pixels + (torch.rand_like(pixels) - 0.5) * _sample_uniform(pixels, 0, 0.4) ** 2


def _add_compression_noise(pixels: FrameBatch) -> FrameBatch:
    return pixels + _sample_smooth_noise(pixels, 48, pixels.shape[1]) * _sample_uniform(pixels, 0, 0.17) ** 2


Augmentations = tuple[tuple[float, Callable[[FrameBatch], FrameBatch]], ...]
"""Pairs of the fraction of samples to augment and the function to apply."""
_COMMON_AUGMENTATIONS: Augmentations = (
    (0.04, _add_flickering_patch), (0.7, _jitter_gamma), (0.35, _jitter_tone_curve),
    (0.15, lambda pixels: 1 - pixels), (0.25, _blend_texture),
    (0.25, _add_static_occluder), (0.5, _add_uneven_lighting), (0.1, _add_lighting_step),
    (0.03, _add_snow), (0.03, _add_insect),
    (0.3, _jitter_focus), (0.5, _reduce_contrast), (0.35, _add_sensor_noise), (0.25, _add_compression_noise),
)  # fmt: skip
CLOSEUP_AUGMENTATIONS = (0.2, _drop_frames), (0.1, _fade_background), (0.1, _reduce_resolution)
"""Only for close-ups, whose frames are evenly spaced and may be strongly upscaled."""


def crop_samples(
    frames: torch.Tensor, frame_indices: torch.Tensor, crops: torch.Tensor, size_px: int
) -> tuple[FrameBatch, FrameBatch]:
    """Crop samples from the frame store, and return them with their background images.

    Args:
        frames: The frame store.
        frame_indices: For each sample, the indices of its frames and then that of its background.
        crops: For each sample, the 2×3 affine transform from the crop to the stored frame.
        size_px: The width and height of a crop.
    """
    stacks = frames.index_select(0, frame_indices.flatten()).unflatten(0, frame_indices.shape)
    grid = functional.affine_grid(crops, [len(frame_indices), 1, size_px, size_px], align_corners=False)
    pixels = functional.grid_sample(stacks.float(), grid, align_corners=False).div_(255)
    return pixels[:, :-1].contiguous(), pixels[:, -1:]


def compute_foreground_matte(
    pixels: FrameBatch, backgrounds: FrameBatch, has_matte: torch.Tensor
) -> FrameBatch:
    """Return a matte by background subtraction and morphological closing, or 0 without `has_matte`."""
    difference_mask = functional.avg_pool2d((pixels - backgrounds).abs_(), 2).mul_(30).sub_(0.9).clamp_(0, 1)
    closed_mask = -functional.max_pool2d(-functional.max_pool2d(difference_mask, 3, 1, 1), 3, 1, 1)
    return functional.interpolate(closed_mask * has_matte.view(-1, 1, 1, 1), scale_factor=2, mode="bilinear")


@cache
def _convert_lags_to_seconds(lags: tuple[int, ...], device: torch.device) -> torch.Tensor:
    return torch.tensor(lags, device=device).view(1, -1, 1, 1) / 10


def apply_occlusion_overlay(pixels: FrameBatch, frames: torch.Tensor, lags: tuple[int, ...]) -> FrameBatch:
    """Composite a random stored overlay onto each sample in place, and return its opacity at each pixel."""
    ticks = (
        OVERLAY_TICK_COUNT - 1 - (_convert_lags_to_seconds(lags, pixels.device).flatten() * 10).round().long()
    )
    start_indices = torch.randint(OVERLAY_COUNT, (len(pixels), 1), device=pixels.device) * OVERLAY_FRAME_COUNT
    frame_indices = start_indices + torch.cat([ticks, ticks + OVERLAY_TICK_COUNT])
    overlay_frames = frames.index_select(0, frame_indices.flatten()).unflatten(0, frame_indices.shape)
    overlays = functional.interpolate(overlay_frames.float(), pixels.shape[-1], mode="bilinear").div_(255)
    on_black, on_white = (overlays.flip(3) if random.random() < 0.5 else overlays).chunk(2, dim=1)
    opacity = 1 - (on_white - on_black)
    pixels.copy_(on_black * _sample_uniform(pixels, 0.5, 1.7) + pixels * (1 - opacity))
    return opacity


def augment_and_normalize(
    pixels: FrameBatch,
    lags: tuple[int, ...],
    reference_frames: slice,
    extra_augmentations: Augmentations = (),
) -> torch.Tensor:
    """Augment randomly in place, then standardize by the mean and deviation of `reference_frames`."""
    inside_mask = (pixels[:, -1:] + pixels[:, :1] > 0) * 255.0
    lags_s = _convert_lags_to_seconds(lags, pixels.device)
    temporal_augmentations = (
        (0.07, _add_moving_object),
        (0.1, _add_moving_blob),
        (0.06, _add_swaying_occluder),
        (0.16, _add_camera_shake),
    )
    for probability, augmentation in (
        *(
            (probability, partial(transform, lags_s=lags_s))
            for probability, transform in temporal_augmentations
        ),
        *extra_augmentations,
        *_COMMON_AUGMENTATIONS,
    ):
        sample_indices = torch.rand(len(pixels), device=pixels.device).argsort()[
            : max(2, round(probability * len(pixels)))
        ]
        pixels[sample_indices] = augmentation(pixels[sample_indices])
    pixels = pixels.clamp_(0, 1).mul_(inside_mask)
    std, mean = torch.std_mean(pixels[:, reference_frames], (1, 2, 3), keepdim=True)
    return pixels.sub_(mean).div_(std + STD_OFFSET)


def splice_strips(pixels: torch.Tensor, target: torch.Tensor) -> None:
    """In a quarter of the samples, replace one edge with the central strip of another sample, in place.

    This adds bystanders to falls and calm people to fight scenes, so the background does not predict the
    label.
    """
    count, cell_count = len(pixels) // 4, target.shape[-1]
    width = random.randint(cell_count // 4, cell_count * 2 // 5)
    center_offset, edge = (cell_count - width) // 2, random.choice([0, cell_count - width])
    # Skip samples with only a clip-level label: a strip could hide the fighters, or contain none of them.
    has_clip_label = (target[:count, ACTION_CHANNELS] == CLIP_POSITIVE).flatten(1).any(1).view(-1, 1, 1, 1)
    for tensor, scale in ((pixels, HEATMAP_STRIDE), (target, 1)):
        strip = tensor[-count:].narrow(3, center_offset * scale, width * scale)
        if tensor is target:
            strip = strip.clone()
            strip[:, ACTION_CHANNELS].masked_fill_(strip[:, ACTION_CHANNELS] == CLIP_POSITIVE, UNKNOWN)
        destination = tensor[:count].narrow(3, edge * scale, width * scale)
        destination.copy_(torch.where(has_clip_label, destination, strip))
