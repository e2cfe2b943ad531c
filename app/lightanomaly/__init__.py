"""Watches cameras and recordings for falls, violence and suspicious behaviour."""

__version__ = "0.6.0"
