"""Loads, validates and splits labeled video directories."""
