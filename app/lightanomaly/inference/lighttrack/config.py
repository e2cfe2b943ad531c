"""The parameters of the LightTrack cascade: motion gate, person detector, action classifier, optical flow."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CascadeConfig:
    """Parameters that decide when each stage of the cascade runs, and how the stages' scores are fused.

    The defaults are empirical, and the shipped heads were trained on the features that they give. A change
    needs a new `PIPELINE_VERSION` and a new evaluation. A step lasts 0.2 s with the shipped model. Periods in
    steps count from media time zero, so that scans agree wherever they start.
    """

    # Motion gate.
    idle_period_steps: int = 5
    """The detector's period while tracks are static, or while motion has given no track."""
    search_timeout_s: float = 3.0
    """How long new motion gets the detector at every step without giving a track."""
    min_motion_fraction: float = 0.005
    """A track gets the action classifier and optical flow only if more of its box than this changed."""

    # Person detector.
    priority_decay: float = 0.7
    """Factor per step on a track's action priority."""
    unconfirmed_confidence: float = 0.5
    """A track whose peak confidence is under this gets at least `unconfirmed_priority`."""
    unconfirmed_priority: float = 0.2
    """An uncertain detection needs a higher resolution as much as a weak action candidate does."""
    max_deferred_action_score: float = 0.1
    """A track with a higher falling or fighting score is never deferred to the next step."""
    max_deferred_speed: float = 1.0
    """The same for speed, in box sizes per second."""
    max_deferred_frame_gap_s: float = 0.3
    """No ROI is deferred if the source's frames are further apart than this."""
    part_overlap_fraction: float = 0.6
    """A detection is a body part if more of it than this is inside a larger track of the other ROI."""
    part_area_ratio: float = 2
    """How many times larger in area that track must be."""

    # Action classifier: selection of candidates.
    candidate_falling_score: float = 0.25
    """A track is a candidate if the detector's falling score exceeds this."""
    candidate_fighting_score: float = 0.05
    """The same for the fighting score."""
    crowd_track_count: int = 5
    """A crowd always has a weak candidate, so with this many tracks a negative result starts a backoff."""
    crowd_backoff_steps: int = 2
    crowd_fighting_score: float = 0.85
    """Replaces `candidate_fighting_score` during the backoff."""
    negative_logit: float = -2.0
    """A classifier logit under this is a negative result."""
    recheck_period_steps: int = 2
    """A candidate is classified once per period."""
    negative_recheck_period_steps: int = 4
    """The period after a negative result."""
    urgent_falling_score: float = 0.5
    """A detector falling score from which a negative result does not lengthen the period."""

    # Action classifier: ensemble and fusion.
    uncertain_logit_range: tuple[float, float] = (-1.0, 2.5)
    """The next ensemble member runs only while the mean is in this range, so clear cases cost one model."""
    result_lifetime_steps: int = 3
    """How long a classifier result stays in use."""
    classifier_weight: float = 0.75
    """The classifier's weight in the fused logit. The detector has the rest."""
    unclassified_fighting_logit: float = -4.0
    """Used in place of a missing classifier result, so that a fight needs confirmation."""

    # Optical flow, which is most of the cost of a crowd.
    min_flow_tracks: int = 2
    """The number of top-ranked moving tracks that always get optical flow."""
    max_flow_tracks: int = 4
    """Tracks up to this rank get it if their priority exceeds `min_flow_priority`."""
    min_flow_priority: float = 0.4
    flow_falling_weight: float = 2
    """Flow priority is the falling score times this, plus the fighting score."""
    flow_motion_weight: float = 0.2
    """Weight of the motion fraction, which is added to the priority for the ranking."""

    # End of input.
    flush_steps: int = 3
    """The number of static steps that are appended and scored, to detect a fall in the last frames."""


DEFAULT_CASCADE_CONFIG = CascadeConfig()
