"""Fixtures for the incident store tests."""

from tests.support.incidents import store  # noqa: F401
