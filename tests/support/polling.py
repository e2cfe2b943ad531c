"""Polling helper for tests of asynchronous behavior."""

import time

POLL_INTERVAL_S = 0.02


def wait_until(condition, timeout_s=30.0, description="the condition", sleep=time.sleep):
    """Poll `condition` and return its first truthy value, or fail the test after `timeout_s`.

    Args:
        description: Names the awaited condition in the failure message.
        sleep: Waits the given seconds between polls. Qt tests pass a function that runs the event loop.
    """
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s waiting for {description}"
        sleep(POLL_INTERVAL_S)
    return value
