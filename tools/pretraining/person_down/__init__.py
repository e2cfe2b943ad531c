"""Trains the head that tells a person on the floor from beds, furniture and everyday postures."""
