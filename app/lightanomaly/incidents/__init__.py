"""Incident models, storage, clips, faults, coverage and retention."""
