"""A supervisor named Ada and a guard named Bob. Import the `fast_password_hash` fixture."""

import pytest

from lightanomaly.access import administration, password_hash


@pytest.fixture(autouse=True)
def fast_password_hash(monkeypatch):
    """Lower the scrypt cost of new hashes."""
    monkeypatch.setattr(password_hash, "_COST", 2**4)


def sign_in(access, name):
    """Put the operator `name` on duty."""
    access.start_session(access.authenticate_operator(name, f"{name}-pin"))


def add_operators(access):
    """Create both accounts, and leave nobody signed in."""
    access.start_session(administration.add_operator(access, "Ada", "supervisor", "Ada-pin"))
    administration.add_operator(access, "Bob", "guard", "Bob-pin")
    access.sign_out()
