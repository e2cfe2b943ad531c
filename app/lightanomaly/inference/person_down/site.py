"""The state of one location at which a person may be lying."""

import math
from dataclasses import dataclass

from lightanomaly.inference.person_down.proposals import Proposal
from lightanomaly.vision.detections import Box, Image, TrackScores
from lightanomaly.vision.kinds import PERSON_DOWN
from lightanomaly.vision.static_change import Template

STRONG_CUE = 0.3
"""From this cue on, a proposal is more often a person than furniture."""
_TIMEOUT_S = 15.0
"""A site expires when it has not been seen for this long."""
_RELOCATION_INTERVAL_S = 2.0
"""A site is located again when its template has not matched for this long, and then at this interval."""
_VERDICT_LIFETIME_S = 6.0
"""How long a verdict applies to a person who has moved since, but is still located."""
_MIN_TRACKED_STATIC_S = 2.0
"""Longer than a lost track lingers, so that a tracked template never shows only the vacated floor."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """The probability that a template shows a person on the floor."""

    template: Template
    time_s: float
    probability: float


@dataclass(slots=True, eq=False)
class FloorSite:
    """A location that is followed by its pixels, so that it outlives tracks, resets and dropped frames."""

    track_id: int
    """Negative, so that it differs from the tracker's IDs."""
    since_s: float
    """The media time since which the person has been down."""
    template: Template
    cue: float
    captured_s: float
    """The time of `template`."""
    last_seen_s: float
    verdict: Verdict | None = None
    """The latest positive verdict."""
    last_checked_s: float = -math.inf
    is_visible: bool = True
    """Whether `template` matches the current frame."""
    is_verdict_visible: bool = False
    """Likewise for the template of `verdict`."""
    is_located: bool = True
    """Whether the latest attempt to find the person succeeded."""
    is_held: bool = False
    """Whether `template` shows a person whom the tracker reported as down."""
    _last_located_s: float = -math.inf
    _last_confirmed_s: float = math.inf
    """When a verdict last applied. Infinite until the first one."""

    @property
    def box(self) -> Box:
        return self.verdict.template.box if self.verdict and self.is_verdict_visible else self.template.box

    def compare_frame(self, time_s: float, gray: Image) -> None:
        """Match the templates against the current frame."""
        self.is_visible = self.template.matches_frame(gray)
        self.is_verdict_visible = self.verdict is not None and self.verdict.template.matches_frame(gray)
        if self.is_visible or self.is_verdict_visible:
            self.last_seen_s = self._last_located_s = time_s
        if self.is_verdict_visible:
            self._last_confirmed_s = time_s

    def follow_track(self, record: TrackScores, gray: Image) -> None:
        """Update the site from the record of a tracked person who is down at its location."""
        if not self.is_visible:
            self._capture_template(record.time, gray, record.box)
        self.is_held = record.time - self.captured_s >= _MIN_TRACKED_STATIC_S

    def should_relocate(self, time_s: float) -> bool:
        """Return whether the person network should look for the person, whose pixels have changed."""
        return time_s - max(self._last_located_s, self.captured_s) >= _RELOCATION_INTERVAL_S

    def relocate_person(self, time_s: float, gray: Image, proposal: Proposal | None) -> None:
        """Move the site to `proposal`, or note with None that nobody was found."""
        self._last_located_s, self.is_located = time_s, False
        if proposal:
            self._capture_template(time_s, gray, proposal.box)
            self.cue, self.is_held = proposal.cue, False

    def accept_verdict(self, verdict: Verdict) -> None:
        """Store a positive verdict."""
        self.verdict, self._last_confirmed_s = verdict, verdict.time_s

    def has_expired(self, time_s: float, is_scene_empty: bool) -> bool:
        """Return whether the person has been absent, or has failed every check, for `_TIMEOUT_S`.

        An unverified site expires as soon as nobody is found in an empty scene, where nobody can occlude it.
        """
        if is_scene_empty and not (self.verdict or self.is_located or self.is_visible):
            return True
        return time_s - min(self.last_seen_s, self._last_confirmed_s) > _TIMEOUT_S

    def create_record(self, time_s: float, alarm_after_s: float) -> TrackScores | None:
        """Return a record, or None without current evidence. Its score is 0 until `alarm_after_s`."""
        down_s, verdict = time_s - self.since_s, self.verdict
        if verdict and (
            self.is_verdict_visible or (self.is_located and time_s - verdict.time_s <= _VERDICT_LIFETIME_S)
        ):
            score = verdict.probability if down_s >= alarm_after_s - 1e-6 else 0.0
        elif self.is_visible and (self.is_held or self.cue >= STRONG_CUE):
            score = 0.0
        else:
            return None
        return TrackScores(time_s, self.track_id, self.box, {PERSON_DOWN: score}, down_s)

    def _capture_template(self, time_s: float, gray: Image, box: Box) -> None:
        self.template, self.captured_s, self.last_seen_s = Template.from_frame(gray, box), time_s, time_s
        self.is_visible = self.is_located = True
