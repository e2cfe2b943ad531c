"""Finds people who lie on the floor, whether or not their fall was seen."""
