"""Provides the shipped person detector to code that needs one whichever model is selected."""

from functools import cache

from lightanomaly.inference.bundle import DEFAULT_MODEL, Bundle, load_bundle


@cache
def load_tracking_bundle() -> Bundle:
    """Load the model for orientation probes, and for the rules when the selected model tracks no people."""
    return load_bundle(DEFAULT_MODEL)
