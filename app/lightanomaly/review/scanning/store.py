"""Stores scans chunk by chunk, so that an interrupted scan can resume."""

import json
import math
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from lightanomaly.inference.verifier.availability import format_verifier_failure
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.file_boundaries import RescanScores, iter_file_boundaries, splice_scores
from lightanomaly.scan.result import ScanResult, ScanStatus
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.utils.database import Database
from lightanomaly.utils.intervals import merge_intervals
from lightanomaly.utils.serialization import Key, from_dict, to_dict
from lightanomaly.video.file.read_report import ReadReport
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.coverage import NO_FOOTAGE, UNREADABLE, Gap, describe_gaps, resolve_gaps
from lightanomaly.vision.frame_rate import LOW_FRAME_RATE_MESSAGE

_UNUSED_RETENTION_S = 90 * 86_400
"""How long the scan of a file that left the library is kept."""
_MIN_UNANALYZED_S = 0.2
"""Shorter unanalyzed intervals are within one scoring step, and are not reported."""


@dataclass(frozen=True, slots=True)
class ScanOutcome:
    """The final status of one file's scan."""

    status: Annotated[ScanStatus, Key("status")]
    duration_s: Annotated[float, Key("duration_s")]
    analyzed_s: Annotated[float, Key("analysed_s")]
    error: Annotated[str | None, Key("error")]
    gaps: Annotated[Sequence[Gap], Key("gaps")] = ()


NOT_SCANNED = "not scanned"


class ScanStore:
    """The `scans` and `parts` tables of the review database, keyed by `ScanParameters.get_scan_key`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.outcomes = {
            key: _parse_outcome(text) for key, text in database.fetch_rows("SELECT * FROM scans")
        }
        """The outcome of each finished scan, by scan key."""
        self.chunk_save_counts = Counter(row[0] for row in database.fetch_rows("SELECT key FROM parts"))
        """The number of chunk saves for each scan key that has any."""

    def save_chunk(self, key: str, chunk: ChunkResult) -> None:
        """Store `chunk` and its scores."""
        chunk_json = json.dumps(to_dict(replace(chunk, steps=[], events=[], baseline_status=None)))
        row = key, chunk.start_s, time.time(), chunk_json, ScoreTable.from_steps(chunk.steps).to_bytes()
        with self._database.begin_transaction() as connection:
            connection.execute("REPLACE INTO parts VALUES (?, ?, ?, ?, ?)", row)
        self.chunk_save_counts[key] += 1

    def get_revision(self, recording: Recording, parameters: ScanParameters) -> list[object]:
        """Return a value that changes whenever the stored scores of `recording` do."""
        keys = [parameters.get_scan_key(segment.video) for segment in recording.segments]
        keys += map(parameters.get_boundary_key, iter_file_boundaries(recording, parameters.watch))
        return [(self.chunk_save_counts[key], key in self.outcomes) for key in keys]

    def load_chunks(self, key: str) -> list[ChunkResult]:
        """Return the stored chunks in time order, without their steps and events."""
        rows = self._database.fetch_rows("SELECT facts FROM parts WHERE key = ? ORDER BY start", [key])
        return [parse_chunk(chunk_json) for (chunk_json,) in rows]

    def save_outcome(self, key: str, result: ScanResult) -> None:
        """Record that the scan with `key` has finished."""
        cause = result.error or (LOW_FRAME_RATE_MESSAGE if result.is_frame_rate_too_low else None)
        if result.verifier_error and not cause:
            cause = format_verifier_failure(result.verifier_error)
        cause = cause or ", ".join(describe_gaps(result.gaps)) or None
        outcome = ScanOutcome(result.status, result.duration_s, result.analyzed_s, cause, result.gaps)
        with self._database.begin_transaction() as connection:
            connection.execute("REPLACE INTO scans VALUES (?, ?)", (key, json.dumps(to_dict(outcome))))
        self.outcomes[key] = outcome

    def delete_scans(self, keys: Collection[str]) -> None:
        """Delete the outcomes and chunks of `keys`."""
        with self._database.begin_transaction() as connection:
            for table in ("scans", "parts"):
                connection.executemany(f"DELETE FROM {table} WHERE key = ?", [(key,) for key in keys])
        for key in keys:
            self.outcomes.pop(key, None)
            self.chunk_save_counts.pop(key, None)

    def delete_expired_scans(self, used_keys: Collection[str]) -> None:
        """Delete the scans older than `_UNUSED_RETENTION_S` that are not in `used_keys`."""
        sql = "SELECT key FROM parts GROUP BY key HAVING max(stored_at) < ?"
        self.delete_scans(
            {row[0] for row in self._database.fetch_rows(sql, [time.time() - _UNUSED_RETENTION_S])}
            - {*used_keys}
        )

    def load_scores(
        self, recording: Recording, parameters: ScanParameters, thresholds: Mapping[str, float] | None = None
    ) -> ScoreTable:
        """Return the scores of `recording` on its timeline, with the file boundary scans applied.

        Args:
            thresholds: If given, load only the records that determine the events, which saves memory.
        """
        rescans: list[RescanScores] = []
        for boundary in iter_file_boundaries(recording, parameters.watch):
            key = parameters.get_boundary_key(boundary)
            if key in self.chunk_save_counts:
                for chunk, scores in zip(
                    self.load_chunks(key), self._iter_score_tables(key, thresholds), strict=False
                ):
                    if rescan := boundary.locate_rescan(chunk, scores):
                        rescans.append(rescan)
        file_scores = (
            (segment, scores)
            for segment in recording.segments
            for scores in self._iter_score_tables(parameters.get_scan_key(segment.video), thresholds)
        )
        return splice_scores(file_scores, rescans)

    def list_unanalyzed_intervals(self, recording: Recording, parameters: ScanParameters) -> list[Gap]:
        """Return the gaps of `recording`, in time order."""
        unanalyzed_gaps = [Gap(*gap, NO_FOOTAGE) for gap in recording.iter_gaps()]
        for segment in recording.segments:
            key, length_s = parameters.get_scan_key(segment.video), segment.video.duration_s
            outcome = self.outcomes.get(key)
            unanalyzed_gaps += [
                Gap(segment.start_s + gap.start_s, segment.start_s + gap.end_s, gap.cause)
                for gap in (outcome.gaps if outcome else ())
                if gap.end_s - gap.start_s > _MIN_UNANALYZED_S
            ]
            if outcome and outcome.status == "ok":
                continue
            chunks = self.load_chunks(key) if key in self.chunk_save_counts else []
            analyzed_intervals = merge_intervals(
                (chunk.start_s, max(chunk.start_s, _get_analyzed_end(chunk))) for chunk in chunks
            )
            edges = [0.0, *(edge for interval in analyzed_intervals for edge in interval), length_s]
            cause = UNREADABLE if outcome else NOT_SCANNED
            gaps = [(start, end, cause) for start, end in zip(edges[::2], edges[1::2], strict=True)]
            losses = merge_intervals(loss for chunk in chunks for loss in chunk.read_report.lost_intervals)
            for start_s, end_s, gap_cause in [*gaps, *((*loss, UNREADABLE) for loss in losses)]:
                if end_s - start_s > _MIN_UNANALYZED_S:
                    unanalyzed_gaps.append(Gap(segment.start_s + start_s, segment.start_s + end_s, gap_cause))
        return resolve_gaps(unanalyzed_gaps)

    def _iter_score_tables(self, key: str, thresholds: Mapping[str, float] | None) -> Iterator[ScoreTable]:
        if key not in self.chunk_save_counts:
            return
        for (row_id,) in self._database.fetch_rows(
            "SELECT rowid FROM parts WHERE key = ? ORDER BY start", [key]
        ):
            for (serialized,) in self._database.fetch_rows(
                "SELECT scores FROM parts WHERE rowid = ?", [row_id]
            ):
                scores = ScoreTable.from_bytes(serialized)
                yield (
                    scores if thresholds is None else scores.select_event_records(thresholds, is_partial=True)
                )


def _parse_outcome(text: str) -> ScanOutcome:
    values = json.loads(text)
    return from_dict(ScanOutcome, values | {"gaps": tuple(Gap(*gap) for gap in values.get("gaps", ()))})


def parse_chunk(text: str) -> ChunkResult:
    """Decode the JSON text of a stored row."""
    values = json.loads(text)
    report_values = values["account"] | {"losses": [tuple(loss) for loss in values["account"]["losses"]]}
    values["gaps"] = [Gap(*gap) for gap in values.get("gaps", ())]
    return from_dict(ChunkResult, values | {"account": from_dict(ReadReport, report_values)})


def _get_analyzed_end(chunk: ChunkResult) -> float:
    return chunk.read_report.end_s if chunk.stop_reason or chunk.end_s == math.inf else chunk.end_s
