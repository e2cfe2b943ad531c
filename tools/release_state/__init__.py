"""Generates the archives of stored state that tests/test_released_state.py opens."""
