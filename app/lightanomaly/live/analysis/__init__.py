"""Schedules sampled frames through the pipeline and turns events into incidents."""
