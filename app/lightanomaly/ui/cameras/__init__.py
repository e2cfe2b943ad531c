"""Dialogs that add and configure cameras."""
