"""Column-oriented storage of a scan's records: compact, and fast to plot and to threshold again."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lightanomaly.inference.pipeline import PipelineResult
from lightanomaly.vision.detections import Box, TrackScores
from lightanomaly.vision.events import FALL_MERGE_WINDOW_S, Event, find_events
from lightanomaly.vision.kinds import FALL

_STEP_DTYPE = np.dtype([("time", "<f8"), ("motion", "<f4")])
_RECORD_DTYPE = np.dtype([("time", "<f8"), ("track", "<i4"), ("box", "<f4", 4), ("down_s", "<f4")])
_COLUMN_GROUPS = {
    "scores_by_kind": ("scores", "kinds", "scores"),
    "first_stage_by_kind": ("first_stage_scores", "first_stage_kinds", "first_stage_scores"),
    "verdicts_by_kind": ("verdicts", "verdict_kinds", "verdicts"),
}
"""By field of `ScoreTable`: the field of `TrackScores`, and the stored arrays of kinds and of values."""
_MIN_REGION_OVERLAP = 0.3
"""Intersection over the smaller area at which a box counts as inside a region."""
_MAX_RECORD_AGE_S = 0.45
"""How long a step's records stay on display: a little over two scoring intervals."""


@dataclass(frozen=True)
class ScoreTable:
    """The scored steps and track records of a scan, as structured arrays sorted by time."""

    steps: NDArray[Any] = field(default_factory=lambda: np.empty(0, _STEP_DTYPE))
    records: NDArray[Any] = field(default_factory=lambda: np.empty(0, _RECORD_DTYPE))
    scores_by_kind: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """One score for each row of `records`; NaN where the record has no score of that kind."""
    first_stage_by_kind: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """Likewise the first stage's scores, for the kinds that were verified."""
    verdicts_by_kind: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """Likewise the verifier's probabilities; NaN where the record was no candidate."""

    @classmethod
    def from_steps(cls, steps: Sequence[PipelineResult]) -> Self:
        """Build a table from pipeline results in time order."""
        records = [record for step in steps for record in step.records]
        return cls(
            np.array([(step.time, step.motion_fraction) for step in steps if step.is_scored], _STEP_DTYPE),
            np.array(
                [(record.time, record.track, record.box, record.down_s) for record in records], _RECORD_DTYPE
            ),
            **{
                group: _build_columns([getattr(record, record_field) or {} for record in records])
                for group, (record_field, _, _) in _COLUMN_GROUPS.items()
            },
        )

    @classmethod
    def from_tables(cls, tables: Iterable[Self]) -> Self:
        """Concatenate `tables` and sort the rows by time."""
        tables = [cls(), *tables]
        merged_table = cls(
            np.concatenate([table.steps for table in tables]),
            np.concatenate([table.records for table in tables]),
            **{
                group: {
                    kind: np.concatenate([table._get_values(getattr(table, group), kind) for table in tables])
                    for kind in dict.fromkeys(kind for table in tables for kind in getattr(table, group))
                }
                for group in _COLUMN_GROUPS
            },
        )
        return merged_table._select_rows(
            *(
                np.argsort(array["time"], kind="stable")
                for array in (merged_table.steps, merged_table.records)
            )
        )

    @classmethod
    def from_bytes(cls, serialized: bytes) -> Self:
        """Deserialize the output of `to_bytes`."""
        with np.load(io.BytesIO(serialized)) as arrays:
            groups = {
                group: dict(zip(arrays[kinds_key].tolist(), arrays[values_key], strict=True))
                for group, (_, kinds_key, values_key) in _COLUMN_GROUPS.items()
                if kinds_key in arrays
            }
            return cls(arrays["steps"], arrays["records"], **groups)

    def to_bytes(self) -> bytes:
        """Serialize as a compressed NPZ archive. Its array names are a stored format."""
        arrays: dict[str, Any] = {"steps": self.steps, "records": self.records}
        for group, (_, kinds_key, values_key) in _COLUMN_GROUPS.items():
            arrays[kinds_key] = np.array(list(getattr(self, group)), str)
            arrays[values_key] = np.array(list(getattr(self, group).values()), float)
        np.savez_compressed(serialized := io.BytesIO(), **arrays)
        return serialized.getvalue()

    def get_column(self, kind: str) -> NDArray[np.float64]:
        """Return each record's score for `kind`, NaN where it has none."""
        return self._get_values(self.scores_by_kind, kind)

    def get_plot_column(self, kind: str) -> NDArray[np.float64]:
        """Return the higher of each record's decided and first-stage scores, so that dismissed peaks show."""
        if kind not in self.first_stage_by_kind:
            return self.get_column(kind)
        return np.asarray(np.fmax(self.get_column(kind), self.first_stage_by_kind[kind]))

    def find_dismissed_peaks(self, kind: str, threshold: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the times and plotted scores of the verified candidates that are under `threshold`."""
        is_verified = np.isfinite(self._get_values(self.verdicts_by_kind, kind))
        rows = is_verified & (self.get_column(kind) < threshold)
        return self.record_times[rows], self.get_plot_column(kind)[rows]

    def shift_times(self, offset_s: float) -> Self:
        """Return a copy with `offset_s` added to every time."""
        steps, records = self.steps.copy(), self.records.copy()
        steps["time"] += offset_s
        records["time"] += offset_s
        return replace(self, steps=steps, records=records)

    def exclude_interval(self, start_s: float, end_s: float) -> Self:
        """Return the rows outside [`start_s`, `end_s`)."""
        return self._select_rows(
            *((array["time"] < start_s) | (array["time"] >= end_s) for array in (self.steps, self.records))
        )

    def select_interval(self, start_s: float, end_s: float) -> Self:
        """Return the rows within [`start_s`, `end_s`)."""
        return self._select_rows(
            *((array["time"] >= start_s) & (array["time"] < end_s) for array in (self.steps, self.records))
        )

    def select_region(self, region: Box) -> Self:
        """Return the records that overlap `region`, with motion zeroed at steps that have none."""
        region_mask = compute_region_mask(self.records["box"], region)
        steps = self.steps.copy()
        steps["motion"][~np.isin(steps["time"], self.records["time"][region_mask])] = 0
        return replace(self._select_rows(slice(None), region_mask), steps=steps)

    def select_event_records(self, thresholds: Mapping[str, float], is_partial: bool = False) -> Self:
        """Return only the records that determine the events at `thresholds`.

        Args:
            is_partial: The table is a fragment, so a fall may precede it. Every down record is kept.
        """
        times = self.records["time"]
        keep_mask = np.zeros(len(times), bool)
        for kind, threshold in thresholds.items():
            keep_mask |= self.get_column(kind) >= threshold
        fall_times = times[self.get_column(FALL) >= thresholds.get(FALL, np.inf)]
        # A fragment is treated as if a fall preceded its first record directly.
        fall_times = np.append(times[0] if is_partial and len(times) else -np.inf, fall_times)
        time_since_fall_s = times - fall_times[np.searchsorted(fall_times, times, "right") - 1]
        # Records soon after a fall identify its bystanders, and later down records can escalate it.
        keep_mask |= time_since_fall_s <= FALL_MERGE_WINDOW_S
        keep_mask |= (self.records["down_s"] > 0) & np.isfinite(time_since_fall_s)
        return self._select_rows(slice(0), keep_mask)

    def extract_events(self, thresholds: Mapping[str, float]) -> list[Event]:
        """Return the events that the debouncer raises at `thresholds`."""
        return find_events(self.select_event_records(thresholds).to_records(), thresholds)

    def to_records(self) -> list[TrackScores]:
        """Convert the rows back to record objects with their decided scores, omitting NaN."""
        columns = [self.records[name].tolist() for name in ("time", "track", "box", "down_s")]
        kinds = [(kind, scores.tolist()) for kind, scores in self.scores_by_kind.items()]
        return [
            TrackScores(
                time,
                track,
                tuple(box),
                {kind: scores[row] for kind, scores in kinds if scores[row] == scores[row]},
                down_s,
            )
            for row, (time, track, box, down_s) in enumerate(zip(*columns, strict=True))
        ]

    def get_records_at(self, time_s: float) -> list[TrackScores]:
        """Return the records of the last step within `_MAX_RECORD_AGE_S` before `time_s`."""
        times = self.record_times
        end = int(np.searchsorted(times, time_s + 1e-3))
        if not end or time_s - times[end - 1] > _MAX_RECORD_AGE_S:
            return []
        return self._select_rows(
            slice(0), slice(int(np.searchsorted(times, times[end - 1])), end)
        ).to_records()

    @cached_property
    def record_times(self) -> NDArray[np.float64]:
        """Record times as a contiguous array: `searchsorted` would copy a structured column on each call."""
        return np.ascontiguousarray(self.records["time"])

    @cached_property
    def step_times(self) -> NDArray[np.float64]:
        """Step times as a contiguous array."""
        return np.ascontiguousarray(self.steps["time"])

    def _select_rows(self, step_rows: Any, record_rows: Any) -> Self:
        groups = {
            group: {kind: values[record_rows] for kind, values in getattr(self, group).items()}
            for group in _COLUMN_GROUPS
        }
        return type(self)(self.steps[step_rows], self.records[record_rows], **groups)

    def _get_values(self, columns: Mapping[str, NDArray[np.float64]], kind: str) -> NDArray[np.float64]:
        return columns[kind] if kind in columns else np.full(len(self.records), np.nan)


def _build_columns(rows: Sequence[Mapping[str, float]]) -> dict[str, NDArray[np.float64]]:
    kinds = dict.fromkeys(kind for row in rows for kind in row)
    return {kind: np.array([row.get(kind, np.nan) for row in rows], float) for kind in kinds}


def compute_region_mask(boxes: NDArray[Any], region: Box) -> NDArray[np.bool_]:
    """Return which `boxes`, as rows of left, top, right and bottom, overlap `region`."""
    corners = np.array(region)
    intersection_sizes = np.clip(
        np.minimum(boxes[:, 2:], corners[2:]) - np.maximum(boxes[:, :2], corners[:2]), 0, None
    )
    min_areas = np.minimum((boxes[:, 2:] - boxes[:, :2]).prod(1), (corners[2:] - corners[:2]).prod())
    return np.asarray(intersection_sizes.prod(1) > _MIN_REGION_OVERLAP * min_areas)
