"""Trains and calibrates the verifier heads of the default model."""
