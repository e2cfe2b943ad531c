"""Moves all state to another computer, as one zip file."""
