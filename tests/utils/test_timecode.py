"""Timecode formatting and parsing."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.utils.errors import UsageError
from lightanomaly.utils.timecode import format_time, parse_time


@pytest.mark.parametrize(
    ("seconds", "timecode"),
    [(0, "00:00:00.0"), (299.96, "00:05:00.0"), (3599.99, "01:00:00.0"), (90_061.5, "25:01:01.5")],
)
def test_format_time_carries_rounding_and_exceeds_24_hours(seconds, timecode):
    assert format_time(seconds) == timecode


@given(st.floats(0, 1e7), st.integers(0, 3))
def test_format_and_parse_round_trip(seconds, decimals):
    timecode = format_time(seconds, decimals)
    assert re.match(r"\d\d+:[0-5]\d:[0-5]\d", timecode)
    assert parse_time(timecode) == pytest.approx(seconds, abs=0.501 * 10**-decimals)


@pytest.mark.parametrize("text", ["90", "1:30", " 0:01:30.0 ", "90,0"])
def test_parse_time_accepts_each_notation(text):
    assert parse_time(text) == 90


@pytest.mark.parametrize("text", ["", "-1", "soon", "1:2:3:4", "nan"])
def test_parse_time_rejects_invalid_text(text):
    with pytest.raises(UsageError, match="not a time"):
        parse_time(text)
