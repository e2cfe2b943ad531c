"""Fixtures for the review tests."""

from tests.support.media import needs_ffmpeg  # noqa: F401
from tests.support.review import library, normal_worker_priority, scan_parameters  # noqa: F401
from tests.support.window import low_threshold_model  # noqa: F401
