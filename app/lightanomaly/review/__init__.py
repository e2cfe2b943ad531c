"""Recorded footage: stored scans, verdicts, exports and the shift report. Nothing here imports Qt."""
