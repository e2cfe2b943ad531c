"""Multi-person tracking, and the per-track features and filters around the heads."""
