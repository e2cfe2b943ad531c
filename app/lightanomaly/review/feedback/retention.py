"""Enforces the age and size limits on the training copies. Clips that the user added are never deleted."""

import contextlib
import re
from pathlib import Path

from lightanomaly.incidents.retention_clock import DAY_S, RetentionClock
from lightanomaly.review.feedback.dataset_writer import FeedbackDataset
from lightanomaly.settings.schema import RetentionSettings

_GENERATED_NAME = re.compile(r".*_(\d{8}-\d{6}|-?\d+s)_[^_]+_[0-9a-f]{6}")


def list_training_copies(dataset: FeedbackDataset) -> list[tuple[float, int, Path]]:
    """Return the modification time, size in bytes and path of each generated clip, oldest first."""
    copies = []
    for path in dataset.list_clips():
        with contextlib.suppress(OSError):
            if _GENERATED_NAME.fullmatch(path.stem):
                copies.append((path.stat().st_mtime, path.stat().st_size, path))
    return sorted(copies)


def apply_training_retention(limits: RetentionSettings, clock: RetentionClock) -> None:
    """Delete the copies that are past the age limit, then the oldest until the rest fit. Raises UserError."""
    copies = list_training_copies(dataset := FeedbackDataset())
    excess_bytes = sum(size for _, size, _ in copies) - limits.training_max_gb * 1e9
    expired_paths = []
    for timestamp, size, path in copies:
        if excess_bytes > 0 or clock.get_age_s(timestamp) > limits.training_days * DAY_S:
            expired_paths.append(path)
            excess_bytes -= size
    if expired_paths:
        dataset.expire_clips(expired_paths)
