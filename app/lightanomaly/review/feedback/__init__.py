"""Keeps a labeled dataset in sync with the operator's verdicts."""
