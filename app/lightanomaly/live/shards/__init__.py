"""Runs cameras in worker processes (shards), because the GIL limits one process to about one core."""
