"""Builds the person detector's CenterNet-style targets, and computes its losses."""

import torch
from torch.nn import functional

from tools.pretraining.person_labels import CERTAIN, CLIP_POSITIVE, FALLING, ON_FLOOR, UNKNOWN

HEATMAP_CHANNEL, VALID_CHANNEL, WEIGHT_CHANNEL, EDGE_CHANNELS, ACTION_CHANNELS = (
    0,
    1,
    2,
    slice(3, 7),
    slice(7, 10),
)
"""Channels of a target."""
PersonBatch = torch.Tensor
"""Shape (samples, people, columns), with the columns of `person_labels`. It is padded with rows of zeros."""


def transform_boxes_to_cells(people: PersonBatch, crops: torch.Tensor, cell_count: int) -> PersonBatch:
    """Convert boxes to each crop's output cells, and mark tiny or mostly cropped people as uncertain."""
    (a, b), (c, d) = (row.unbind(1) for row in crops[:, :, :2].unbind(1))
    inverse = torch.stack([d, -c, -b, a], 1).view(-1, 2, 2) / (a * d - b * c).view(-1, 1, 1)
    centers = ((people[..., :2] + people[..., 2:4] - 1 - crops[:, None, :, 2]) @ inverse + 1) * cell_count / 2
    # Transform the box's inscribed ellipse, which fits a rotated body better than the box's corners.
    half_sizes = ((people[..., 2:4] - people[..., :2]) ** 2 @ inverse**2).sqrt() * cell_count / 2
    boxes = torch.cat([centers - half_sizes, centers + half_sizes], 2).clamp(0, cell_count)
    visible_fractions = (boxes[..., 2:] - boxes[..., :2]).prod(2) / (4 * half_sizes.prod(2) + 1e-6)
    transformed_people = torch.cat([boxes, people[..., 4:]], 2)
    transformed_people[..., CERTAIN] *= (visible_fractions > 0.35) & (half_sizes.amax(2) > 0.7)
    return transformed_people


def _rasterize_boxes(people: PersonBatch, cell_count: int) -> torch.Tensor:
    """Return for each person a mask of the cells that their box overlaps."""
    left, top, right, bottom = people[..., :4, None, None].unbind(2)
    x = torch.arange(cell_count, device=people.device)
    y = x[:, None]
    real = (right > left) & (bottom > top)
    return real & (x + 1 > left) & (x < right) & ((y + 1 > top) & (y < bottom))


def merge_pasted_people(
    background_people: PersonBatch, pasted_people: PersonBatch, matte: torch.Tensor
) -> PersonBatch:
    """Combine the labels of samples after copy-paste augmentation. `matte` is at the resolution of cells."""

    def compute_coverage(people: PersonBatch) -> torch.Tensor:
        boxes = _rasterize_boxes(people, matte.shape[-1])
        return (boxes * matte).sum((2, 3)) / (boxes.sum((2, 3)) + 1e-6)

    background_people, pasted_people = background_people.clone(), pasted_people.clone()
    background_people[..., CERTAIN] *= compute_coverage(background_people) < 0.5
    pasted_people[..., CERTAIN] *= compute_coverage(pasted_people) > 0.2
    pasted_people[..., :4] *= (compute_coverage(pasted_people) > 0.02)[..., None]
    pasted_people[..., ON_FLOOR] = pasted_people[..., ON_FLOOR].where(
        pasted_people[..., ON_FLOOR] > 0, UNKNOWN
    )  # A person pasted without their bed may appear to lie on the floor.
    pasted_people[..., FALLING:] = pasted_people[..., FALLING:].where(
        pasted_people[..., FALLING:] != CLIP_POSITIVE, UNKNOWN
    )
    return torch.cat([background_people, pasted_people], 1)


def create_target(people: PersonBatch, cell_count: int) -> torch.Tensor:
    """Return the target maps: center heatmap, valid mask, regression weight, box edges and action labels."""
    left, top, right, bottom, is_certain = people[..., :5, None, None].unbind(2)
    x = torch.arange(cell_count, device=people.device) + 0.5
    y = x[:, None]

    def compute_gaussian(position: torch.Tensor, low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        curve = (-0.5 * ((position - (low + high) / 2) / ((high - low) / 7).clamp(min=0.45)) ** 2).exp()
        return curve / curve.amax((2, 3), keepdim=True)

    gaussians = compute_gaussian(x, left, right) * compute_gaussian(y, top, bottom) * is_certain
    peak_heatmap, owner = gaussians.max(1, keepdim=True)
    owned_gaussians = gaussians * ((gaussians == peak_heatmap) & (gaussians > 0.3))
    weight = (owned_gaussians / (owned_gaussians.sum((2, 3), keepdim=True) + 1e-6)).sum(1, keepdim=True)
    is_uncertain = (_rasterize_boxes(people, cell_count) & (is_certain == 0)).any(1, keepdim=True)
    owners = people.gather(1, owner.flatten(1)[..., None].expand(-1, -1, people.shape[2]))
    owners = owners.transpose(1, 2).unflatten(2, (cell_count, cell_count))
    edges = torch.stack([x - owners[:, 0], y - owners[:, 1], owners[:, 2] - x, owners[:, 3] - y], 1)
    action_labels = owners[:, FALLING:].where(weight > 0, UNKNOWN)
    return torch.cat(
        [peak_heatmap, (~is_uncertain | (weight > 0)).float(), weight, edges.clamp(min=0.1), action_labels], 1
    )


def compute_losses(outputs: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Return the weighted losses: focal loss of centers, IoU loss, one per action, and a clip-level fight
    loss.
    """
    target_heatmap, weight = target[:, HEATMAP_CHANNEL], target[:, WEIGHT_CHANNEL]
    # Weight each sample by the square root of its person count, so that crowds do not dominate.
    sample_weight = weight.sum((1, 2), keepdim=True).clamp(min=1) ** -0.5
    weight = weight * sample_weight
    total = weight.sum().clamp(min=1)
    probability = outputs[:, 0].sigmoid()
    positive_loss = -((1 - probability) ** 2) * functional.logsigmoid(outputs[:, 0])
    negative_loss = (
        -((1 - target_heatmap) ** 4)
        * probability**2
        * functional.logsigmoid(-outputs[:, 0])
        * target[:, VALID_CHANNEL]
    )
    centers = (
        torch.where(target_heatmap > 0.999, positive_loss, negative_loss) * sample_weight
    ).sum() / total

    def compute_area(edges: torch.Tensor) -> torch.Tensor:
        return (edges[:, 0] + edges[:, 2]) * (edges[:, 1] + edges[:, 3])

    predicted_edges, target_edges = outputs[:, 1:5].clamp(max=5).exp(), target[:, EDGE_CHANNELS]
    intersection = compute_area(torch.minimum(predicted_edges, target_edges))
    boxes = (
        -(
            intersection / (compute_area(predicted_edges) + compute_area(target_edges) - intersection) + 1e-6
        ).log()
        * weight
    ).sum() / total

    action_labels = target[:, ACTION_CHANNELS]
    label_weights = weight[:, None] * ((action_labels == 0) | (action_labels == 1))
    errors = functional.binary_cross_entropy_with_logits(
        outputs[:, 5:], action_labels.clamp(0.01, 0.97), reduction="none"
    )
    per_action_loss = (errors * label_weights * (1 + (action_labels == 1))).sum((0, 2, 3)) / total
    candidates = (action_labels[:, 2] == CLIP_POSITIVE) * weight
    weights = candidates * outputs[:, 7].detach().clamp(-8, 8).mul(0.5).exp()
    fight = (errors[:, 2] * weights).sum((1, 2)) / (weights.sum((1, 2)) + 1e-9)
    return torch.stack(
        [
            centers,
            2 * boxes,
            3 * per_action_loss[0],
            per_action_loss[1],
            2 * per_action_loss[2],
            5 * fight.sum() / total,
        ]
    )
