"""Matches predicted events to ground truth, and computes and reports metrics."""
