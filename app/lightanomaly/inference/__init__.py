"""Model bundles, the detectors that run them, and the pipeline from frames to events."""
