"""Exports clips, event lists and shift reports."""
