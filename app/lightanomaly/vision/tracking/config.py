"""The parameters of track association and of the track life cycle."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TrackerConfig:
    """Parameters of `Tracker` and `associate_detections`.

    The defaults are empirical, and the shipped heads were trained on the tracks that they give. A change
    needs a new `PIPELINE_VERSION` and a new evaluation. "Score" is the detector's center-heatmap score, and
    "confidence" is the smoothed value of a track, from 0 to 1. A box's size is its longer side.
    """

    # Detections.
    min_box_size_px: float = 3
    """Detections that are narrower or shorter than this after clipping to the frame are discarded."""
    min_motion_fraction: float = 0.02
    """A box is moving if more than this fraction of its pixels changed since the previous step."""
    zero_confidence_score: float = 0.15
    """The score that maps to confidence 0. Center scores are low by design: 0.6 is a certain detection."""
    confidence_score_range: float = 0.45
    """The score above `zero_confidence_score` that maps to confidence 1."""

    # Association: affinity = IoU - center distance - weighted size change + weighted score and confidence.
    size_change_weight: float = 0.3
    """Penalty per unit of absolute log size ratio."""
    score_weight: float = 0.5
    """Bonus per unit of detection score."""
    confidence_weight: float = 0.2
    """Bonus per unit of track confidence, so that established tracks are matched first."""
    max_center_distance: float = 0.75
    """Gate on the distance from the predicted center, in sizes of the larger box."""
    max_log_size_ratio: float = 1.1
    """Gate on the change of size: a factor of about 3."""
    min_static_iou: float = 0.35
    """A static detection needs this IoU with the track's last box. Otherwise it is a nearby object."""
    min_deferred_iou: float = 0.35
    """A deferred track needs this IoU with a detection, because that came from another ROI."""

    # Update of a matched track.
    confidence_rate: float = 0.3
    """Weight of the newest detection in the exponential moving average of confidence."""
    min_velocity_interval_s: float = 0.1
    """Lower bound on the time by which a displacement is divided."""

    # Track creation.
    min_moving_birth_score: float = 0.26
    """The score that a moving detection needs to start a track."""
    min_static_birth_score: float = 0.55
    """The same for a static detection. It is higher, because coats and chairs are static too."""
    max_contained_fraction: float = 0.7
    """A detection under `min_static_birth_score` with more of its area inside a track is a body part."""
    birth_confidence_factor: float = 0.5
    """A new track starts with this fraction of its detection's confidence."""
    max_track_count: int = 40
    """Bounds the cost of a step. Track IDs allow at most 99 new tracks per step."""

    # Unmatched tracks.
    lost_timeout_s: float = 1.3
    """An unmatched track is deleted after this long, unless it is held by appearance."""
    lost_confidence_decay: float = 0.85
    """Factor on the confidence of an unmatched track at each step, unless it is held by appearance."""
    duplicate_iou: float = 0.45
    """An unmatched track is a duplicate if its IoU with another track's detection exceeds this."""
    duplicate_timeout_s: float = 0.5
    """Replaces `lost_timeout_s` for a duplicate."""
    hold_timeout_s: float = 40.0
    """How long an unmatched track is held while its pixels are unchanged, as for a person lying still."""
    min_hold_confidence: float = 0.6
    """The confidence that a track needs to be held by appearance, unless its person is down."""
    max_hold_difference: float = 6
    """Mean absolute difference in gray levels under which a track's pixels count as unchanged."""

    # Static tracks.
    unconfirmed_timeout_s: float = 1.5
    """A track that is not confirmed is deleted once it has been static for this long."""
    confirmed_confidence: float = 0.65
    """A track is confirmed once its confidence has exceeded this."""
    min_static_confidence: float = 0.25
    """A confirmed static track is deleted when its confidence drops to this."""
    min_long_static_confidence: float = 0.5
    """The same once it has been static for `hold_timeout_s`."""

    # People on the floor, who are hard to detect and the most important to keep.
    min_down_peak_confidence: float = 0.9
    """The peak confidence that a track needs to count as down."""
    min_down_floor_score: float = 0.8
    """The `on_floor` action score that a track needs to count as down."""


DEFAULT_TRACKER_CONFIG = TrackerConfig()
