"""Has the engine check the review database and apply retention to the training copies."""

import json
import math

from lightanomaly.live.engine import Engine
from lightanomaly.review.database import MIGRATIONS, open_database
from lightanomaly.review.event_store import parse_event
from lightanomaly.review.feedback.retention import apply_training_retention
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.store import ScanOutcome, parse_chunk
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.utils.database_check import DatabaseSpec
from lightanomaly.utils.serialization import from_dict
from lightanomaly.video.file.metadata import VideoMetadata


def get_review_database_spec() -> DatabaseSpec:
    """Return the rules for the review database: each row decodes as the library decodes it."""
    return DatabaseSpec(
        open_database().path,
        MIGRATIONS,
        {
            "files": lambda row: (
                row["path"].hex(),
                ScanParameters.model_validate_json(row["search"]),
                row["video"] and VideoMetadata.from_json(row["video"]),
            ),
            "skipped": lambda row: row["path"].hex(),
            "clocks": lambda row: math.floor(row["clock"]),
            "scans": lambda row: from_dict(ScanOutcome, json.loads(row["outcome"])),
            "parts": lambda row: (parse_chunk(row["facts"]), ScoreTable.from_bytes(row["scores"])),
            "findings": lambda row: parse_event(row["json"]),
        },
    )


def attach_review_upkeep(engine: Engine) -> None:
    """Register the review state with `engine`, before it starts."""
    engine.add_checked_database(get_review_database_spec())
    engine.add_retention_task(apply_training_retention)
