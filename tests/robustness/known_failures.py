"""Marks the clips on which the shipped model is known to fail.

The marks are strict, so a test fails once the model handles its clip. Delete the entry then.
"""

import pytest


def expect_failure(reason):
    """Return a strict xfail mark that accepts only an `AssertionError`."""
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


def split_known_failures(cases, reasons_by_case):
    """Return test parameters, each a list of cases: one per known failure, and one with all the others.

    The passing cases stay together, because each test starts a `scan` process.
    """
    cases = list(cases)
    assert set(reasons_by_case) <= set(cases), "a known failure names a case that is not tested"
    return [
        pytest.param([case for case in cases if case not in reasons_by_case], id="passing"),
        *(
            pytest.param([case], marks=expect_failure(reason), id="-".join(map(str, case)))
            for case, reason in reasons_by_case.items()
        ),
    ]
