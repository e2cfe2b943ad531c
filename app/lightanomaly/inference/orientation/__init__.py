"""Detects how a camera is rotated from the people in view, and converts results between orientations."""
