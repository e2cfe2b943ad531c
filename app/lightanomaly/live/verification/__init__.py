"""Runs the verifier for all live sources: one priority queue in the engine, and one worker process."""
