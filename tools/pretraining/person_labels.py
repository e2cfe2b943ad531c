"""Builds per-frame person labels by combining the detection teacher's boxes with each dataset's own labels.

A person is a row of nine values: left, top, right and bottom (fractions of the frame's longer side), whether
the box is certain, the fraction of it that moves, and three action labels. An action label is 1, 0 or
UNKNOWN.
"""

from dataclasses import dataclass

import numpy as np

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.vision.boxes import compute_iou

CERTAIN, MOTION, FALLING, ON_FLOOR, FIGHTING = range(4, 9)
UNKNOWN = -1.0
CLIP_POSITIVE = 2.0
"""The fighting label where only the clip is labelled: at least one person in view is fighting."""
MAX_FALL_DURATION_S = 2.0
"""A longer labelled interval continues after the impact."""


@dataclass
class FrameSequence:
    """A clip or synthetic scene in the frame store. `people` has one array for each of `labeled_frames`."""

    dataset_name: str
    group: str
    label: str
    first_index: int
    frame_count: int
    frame_rate_hz: float
    extent: tuple[float, float]
    labeled_frames: list[int]
    people: list[np.ndarray]
    fall_interval: tuple[float, float] | None = None
    path: str = ""
    has_matte: bool = False
    """Whether subtracting the background, which is stored after the last frame, isolates the moving objects.
    """


def get_falling_label(time_s: float, start_s: float, impact_s: float) -> float:
    """Return 1 from mid-descent until it leaves the network's input, and UNKNOWN around that."""
    if (start_s + impact_s) / 2 + 0.1 <= time_s <= impact_s + 0.5:
        return 1.0
    return UNKNOWN if start_s < time_s < impact_s + 1.2 else 0.0


def _compute_mask_fraction(mask: np.ndarray, box: np.ndarray) -> float:
    left, top, right, bottom = np.rint(np.clip(box[:4], 0, 1) * len(mask)).astype(int)
    box_mask = mask[top:bottom, left:right]
    return float(box_mask.mean()) if box_mask.size else 0.0


def _track_single_actor(detections: list[np.ndarray], motion_mask: np.ndarray) -> list[np.ndarray | None]:
    """Return the most consistent path through the teacher's boxes, by the Viterbi algorithm. State 0 is no
    box.
    """
    detections = [
        rows[[_compute_mask_fraction(motion_mask, row[2:]) > 0.25 for row in rows]] if len(rows) else rows
        for rows in detections
    ]
    path_scores, steps = np.zeros(1), []
    for previous_rows, rows in zip([detections[0][:0], *detections], detections, strict=False):
        moves = np.full((len(previous_rows) + 1, len(rows) + 1), -0.5)
        moves[0, 0] = 0
        moves[1:, 1:] = compute_iou(previous_rows[:, 2:], rows[:, 2:]) - 1
        totals = path_scores[:, None] + moves
        steps.append(totals.argmax(0))
        path_scores = totals.max(0) + np.append(0, rows[:, 1] - 0.35 + 0.08 * (rows[:, 0] == 0))
    state, path = int(path_scores.argmax()), []
    for rows, step in zip(detections[::-1], steps[::-1], strict=True):
        path.append(rows[state - 1, 2:] if state else None)
        state = step[state]
    return path[::-1]


def _find_steepest_descent(
    times: np.ndarray, boxes: list, interval: tuple[float, float]
) -> tuple[float, float] | None:
    """Return the one-second interval in which the box's center descends most, or None with too few boxes."""
    center_samples = [
        (time_s, (box[1] + box[3]) / 2) for time_s, box in zip(times, boxes, strict=True) if box is not None
    ]
    starts = times[(times >= interval[0] - 0.3) & (times <= max(interval[0], interval[1] - 0.8))]
    if len(center_samples) < 5 or not len(starts):
        return None
    vertical_drop = np.interp(starts + 0.8, *zip(*center_samples, strict=True)) - np.interp(
        starts, *zip(*center_samples, strict=True)
    )
    start_s = float(starts[vertical_drop.argmax()])
    return start_s - 0.1, start_s + 0.9


def label_clip(
    sequence: FrameSequence,
    clip: LabeledClip,
    teacher_rows: np.ndarray,
    images: np.ndarray,
    has_single_actor: bool,
) -> None:
    """Fill the labels of `sequence` from `teacher_rows`: frame index, quarter turns, score and box."""
    downscaled_images = images[:, ::4, ::4]
    frames = [int(frame) for frame in np.unique(teacher_rows[:, 0]) if frame < sequence.frame_count]
    detections = [
        teacher_rows[(teacher_rows[:, 0] == frame) & (teacher_rows[:, 2] > 0), 1:] for frame in frames
    ]
    times = np.array(frames) / sequence.frame_rate_hz
    actor = (
        _track_single_actor(detections, np.ptp(downscaled_images, axis=0) > 15) if has_single_actor else []
    )
    if clip.label == "fall":
        span = clip.intervals[0] if clip.intervals else (0.0, times[-1] + 1)
        sequence.fall_interval = (
            span if span[1] - span[0] <= MAX_FALL_DURATION_S else _find_steepest_descent(times, actor, span)
        )
        if sequence.fall_interval is None:
            return
    for index, (frame, time_s, rows) in enumerate(zip(frames, times, detections, strict=True)):
        previous_image = downscaled_images[max(0, frame - round(0.2 * sequence.frame_rate_hz))]
        motion_mask = np.abs(downscaled_images[frame].astype(np.int16) - previous_image) > 12
        if (
            sequence.fall_interval
            and time_s > sequence.fall_interval[1]
            and actor[index] is None
            and motion_mask.mean() < 0.01
        ):
            actor[index] = actor[index - 1]  # The person is lying where they were last detected.
        if not has_single_actor:
            boxes = [(row[2:], row[1] > 0.8) for row in rows[np.argsort(-rows[:, 1])] if row[1] > 0.3]
            boxes = _remove_duplicate_boxes(boxes)
        elif actor[index] is not None:
            boxes = [(actor[index], True)]
        elif motion_mask.mean() > 0.002 or (sequence.fall_interval and time_s > sequence.fall_interval[0]):
            continue  # The teacher probably missed the actor.
        else:
            boxes = []
        people = [
            [
                *box,
                is_certain,
                _compute_mask_fraction(motion_mask, box),
                *_get_action_labels(sequence, time_s, box, has_single_actor),
            ]
            for box, is_certain in boxes
        ]
        sequence.labeled_frames.append(frame)
        sequence.people.append(np.array(people, np.float32).reshape(-1, 9))


def _remove_duplicate_boxes(boxes: list) -> list:
    if not boxes:
        return boxes
    corners = np.array([box for box, _ in boxes])
    duplicates = np.tril(compute_iou(corners, corners), -1).max(axis=1) > 0.6
    return [box for box, is_duplicate in zip(boxes, duplicates, strict=True) if not is_duplicate]


def _get_action_labels(
    sequence: FrameSequence, time_s: float, box: np.ndarray, has_single_actor: bool
) -> tuple[float, float, float]:
    is_upright = box[3] - box[1] > 1.3 * (box[2] - box[0])
    if sequence.label == "violence":
        return UNKNOWN, 0.0 if is_upright else UNKNOWN, CLIP_POSITIVE
    if sequence.fall_interval:
        start_s, impact_s = sequence.fall_interval
        on_floor = 1.0 if impact_s + 0.2 < time_s < impact_s + 1.8 else 0.0 if time_s < start_s else UNKNOWN
        return get_falling_label(time_s, start_s, impact_s), on_floor, 0.0
    # Normal clips of the fall datasets include lying on the floor deliberately, except in generated-beds.
    can_be_lying = has_single_actor and not is_upright and sequence.dataset_name != "generated-beds"
    return 0.0, UNKNOWN if can_be_lying else 0.0, 0.0
