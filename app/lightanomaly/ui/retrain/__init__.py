"""Retraining on local footage, and the list of models."""
