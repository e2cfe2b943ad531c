"""Scores `person_down`: proposes sites after each change of scene, classifies them once, and times them."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import numpy as np

from lightanomaly.inference.person_down.head import classify_crop, crop_proposal
from lightanomaly.inference.person_down.proposals import FloorProposer, Proposal
from lightanomaly.inference.person_down.site import STRONG_CUE, FloorSite, Verdict
from lightanomaly.inference.verifier.jobs import JobPriority, JobRunner
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.vision.boxes import compute_iou, compute_overlap
from lightanomaly.vision.detections import Box, Image, TrackScores
from lightanomaly.vision.kinds import PERSON_DOWN, RULE_THRESHOLDS
from lightanomaly.vision.person_identity import is_same_location
from lightanomaly.vision.static_change import StaticChangeDetector, Template

_MAX_PROPOSAL_COUNT = 4
"""Per change of scene. It bounds the number of embeddings."""
_MAX_SITE_COUNT, _MAX_REJECTION_COUNT = 12, 32
_MIN_TRACKED_DOWN_S = 2.0
"""A track starts a site once its person has been down for this long."""
_CHECK_AFTER_S, _CHECK_LEAD_S = 20.0, 8.0
"""A site is classified at this age, or this long before its alarm if that is earlier. Most vanish sooner."""
_RECHECK_INTERVAL_S = 5.0
"""The shortest time between two classifications of a person who moves."""
_MIN_PROBABILITY = min(RULE_THRESHOLDS.values())
"""A site under this cannot alarm at any sensitivity, and is rejected."""
_FALLBACK_CUE_RANGE = (0.25, 0.55)
"""Without the backbone, these cues map linearly to the probabilities 0 and 1."""
_MIN_SAME_IOU = 0.35
_NEIGHBOR_MARGIN = 0.35
"""In box sizes. A crop shows this much around its box, so it would repeat the verdict of a person there."""


class _Check(NamedTuple):
    site: FloorSite
    template: Template
    time_s: float
    future: Future[float]


class PersonDownMonitor:
    """The floor sites of one source. Unlike the detector, it keeps its state across gaps and scene cuts.

    Args:
        job_runner: Runs the backbone. With None, the proposer's cue decides.
        is_enabled: If False, it only continues the records of tracks that are lost while their person is
            down, so that a fall still escalates.
    """

    def __init__(
        self,
        proposer: FloorProposer,
        job_runner: JobRunner | None,
        settings: DetectionSettings,
        is_enabled: bool,
    ) -> None:
        self._proposer, self._job_runner = proposer, job_runner
        self._sites: list[FloorSite] = []
        self._rejections: deque[Verdict] = deque(maxlen=_MAX_REJECTION_COUNT)
        self._check: _Check | None = None
        self._last_time_s = -math.inf
        self._change_detector = StaticChangeDetector()
        self._settings, self._is_enabled = settings, is_enabled

    @property
    def first_site_time_s(self) -> float:
        """The earliest time since which a current site has been occupied, or infinity if there is none."""
        return min((site.since_s for site in self._sites), default=math.inf)

    @property
    def is_idle(self) -> bool:
        """Whether static frames can produce no record, so that a scan may skip them."""
        return not self._sites and not (self._is_enabled and self._change_detector.has_unreported_change)

    def apply_settings(self, settings: DetectionSettings, is_enabled: bool) -> None:
        """Apply new settings. A part of the view that was exempt or masked until now is searched again."""
        if (settings.zones, is_enabled) != (self._settings.zones, self._is_enabled):
            self._change_detector = StaticChangeDetector()
        self._settings, self._is_enabled = settings, is_enabled

    def process_step(
        self, time_s: float, gray: Image, records: Sequence[TrackScores], load_rgb: Callable[[], Image]
    ) -> tuple[TrackScores, ...]:
        """Return the records of the sites at one step.

        Args:
            gray: The frame, with privacy masks.
            records: The tracker's records of this step.
            load_rgb: Returns the same frame in color. It is called only when a site is classified.
        """
        if time_s < self._last_time_s:
            self._sites, self._check, self._change_detector = [], None, StaticChangeDetector()
            self._rejections.clear()
        self._last_time_s = time_s
        for site in self._sites:
            site.compare_frame(time_s, gray)
        tracked_sites = self._follow_tracks(gray, records)
        self._sites = [site for site in self._sites if not site.has_expired(time_s, not records)]
        if self._is_enabled:
            self._propose_sites(time_s, gray)
        self._submit_check(time_s, gray, load_rgb, is_scene_empty=not records)
        self._apply_finished_check()
        site_records = []
        for site in self._sites:
            alarm_after_s = self._settings.person_down_s if self._can_alarm_at(site.box) else math.inf
            record = site.create_record(time_s, alarm_after_s)
            # A record without a score only carries `down_s`, which a track at the site does already.
            if record and (record.scores[PERSON_DOWN] or site not in tracked_sites):
                site_records.append(record)
        return tuple(site_records)

    def _can_alarm_at(self, box: Box) -> bool:
        return self._is_enabled and not any(
            (zone.kind == "exempt" or zone.is_ignoring_kind(PERSON_DOWN)) and zone.contains_center(box)
            for zone in self._settings.zones
        )

    def _follow_tracks(self, gray: Image, records: Sequence[TrackScores]) -> list[FloorSite]:
        """Update or start a site for each tracked person who is down, and return those sites."""
        sites = []
        for record in records:
            if record.down_s >= _MIN_TRACKED_DOWN_S and (
                site := self._find_site(record.box)
                or self._start_site(record.time, gray, Proposal(record.box, 0.0), record.time - record.down_s)
            ):
                site.follow_track(record, gray)
                sites.append(site)
        return sites

    def _propose_sites(self, time_s: float, gray: Image) -> None:
        """Locate the people who have moved, and start sites where the scene has changed."""
        for site in self._sites:
            if site.should_relocate(time_s):
                site.relocate_person(time_s, gray, self._locate_person(gray, site.box))
        if change := self._change_detector.process_frame(time_s, gray):
            proposals = self._proposer.propose_boxes(gray, change.region)
            for proposal in [item for item in proposals if self._can_alarm_at(item.box)][
                :_MAX_PROPOSAL_COUNT
            ]:
                if known_site := self._find_site(proposal.box):
                    known_site.cue = max(known_site.cue, proposal.cue)
                else:
                    self._start_site(time_s, gray, proposal, change.since_s)

    def _locate_person(self, gray: Image, box: Box) -> Proposal | None:
        proposals = self._proposer.propose_boxes(gray, box)
        return next((proposal for proposal in proposals if is_same_location(proposal.box, box)), None)

    def _find_site(self, box: Box) -> FloorSite | None:
        return next((site for site in self._sites if _is_same_extent(site.box, box)), None)

    def _start_site(self, time_s: float, gray: Image, proposal: Proposal, since_s: float) -> FloorSite | None:
        """Return a new site, or None if these pixels have been rejected or there are too many sites."""
        rejections = [item for item in self._rejections if _is_same_extent(item.template.box, proposal.box)]
        if len(self._sites) >= _MAX_SITE_COUNT or any(r.template.matches_frame(gray) for r in rejections):
            return None
        since_s = max([since_s, *(rejection.time_s for rejection in rejections)])
        # As in the tracker, an ID follows from the time and fits in 32 bits.
        track_id = -(round(time_s * 10) % 10_000_000 + 1) * 100 - len(self._sites)
        template = Template.from_frame(gray, proposal.box)
        self._sites.append(site := FloorSite(track_id, since_s, template, proposal.cue, time_s, time_s))
        return site

    def _submit_check(
        self, time_s: float, gray: Image, load_rgb: Callable[[], Image], is_scene_empty: bool
    ) -> None:
        """Start to classify the most promising site that is due, unless a check is running."""
        due_sites = [site for site in self._sites if self._is_due(site, time_s, is_scene_empty)]
        if self._check or not due_sites:
            return
        site = max(due_sites, key=lambda site: (site.is_held, site.cue))
        site.last_checked_s = time_s
        has_verified_neighbor = any(
            other.verdict and compute_overlap(_expand_box(site.box), other.box) for other in self._sites
        )
        if not self._can_alarm_at(site.box) or (has_verified_neighbor and not site.verdict):
            self._sites.remove(site)
            return
        if not (site.cue and self._job_runner):  # A site from a track has no cue yet.
            proposal = self._locate_person(gray, site.box)
            site.cue = proposal.cue if proposal else 0.0
        if self._job_runner:
            priority = JobPriority.OTHER_ALARM if site.cue >= STRONG_CUE else JobPriority.BACKGROUND
            future = self._job_runner.submit_job(
                partial(classify_crop, crop_proposal(load_rgb(), site.box), site.cue), priority
            )
        else:
            future = Future()
            future.set_result(_estimate_probability(site.cue))
        self._check = _Check(site, Template.from_frame(gray, site.box), time_s, future)

    def _is_due(self, site: FloorSite, time_s: float, is_scene_empty: bool) -> bool:
        if not self._can_alarm_at(site.box):  # It was kept only for a fall's escalation.
            return time_s - site.since_s >= _CHECK_AFTER_S
        check_after_s = min(_CHECK_AFTER_S, self._settings.person_down_s - _CHECK_LEAD_S)
        # In an empty scene a site will not vanish by itself, and it keeps a scan from skipping.
        is_check_due = time_s - site.since_s >= check_after_s or (is_scene_empty and not site.is_held)
        return (
            is_check_due
            and site.is_visible
            and not site.is_verdict_visible
            and time_s - site.last_checked_s >= _RECHECK_INTERVAL_S
        )

    def _apply_finished_check(self) -> None:
        if not (self._check and self._check.future.done()):
            return
        (site, template, time_s, future), self._check = self._check, None
        has_failed = future.cancelled() or future.exception() is not None
        verdict = Verdict(
            template, time_s, _estimate_probability(site.cue) if has_failed else future.result()
        )
        if verdict.probability >= _MIN_PROBABILITY:
            site.accept_verdict(verdict)
        elif not has_failed and not site.verdict and site in self._sites:
            # A failed job is retried. A verified site may only be occluded, so it is left to expire.
            self._sites.remove(site)
            self._rejections.append(verdict)


def _estimate_probability(cue: float) -> float:
    """Return the probability that the first stage alone gives a site."""
    return float(np.interp(cue, _FALLBACK_CUE_RANGE, (0, 1)))


def _is_same_extent(first: Box, second: Box) -> bool:
    """Return whether two boxes show one object. A person in front of large furniture is another."""
    return compute_iou(np.array([first], np.float32), np.array([second], np.float32)).item() >= _MIN_SAME_IOU


def _expand_box(box: Box) -> Box:
    margin = _NEIGHBOR_MARGIN * max(box[2] - box[0], box[3] - box[1])
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin
