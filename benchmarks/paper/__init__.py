"""Reproduces the results of the paper that describes LightAnomalyNet."""
