"""Builds safe and unique filenames."""

import re
from pathlib import Path


def make_slug(text: str) -> str:
    """Reduce `text` to letters, digits and hyphens, which are safe in filenames and spreadsheet cells."""
    return "-".join(re.findall(r"[^\W_]+", text.casefold()))[:40].strip("-") or "unnamed"


def find_unused_path(path: Path) -> Path:
    """Return `path`, with a numeric suffix if it already exists."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.name}-{number}")
    return candidate
