"""Selection of the training clip that a verdict labels."""

from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.review.feedback.clip_selection import LabeledClipRange, ReviewedEvent, select_clip_range

reviewed_events = st.builds(
    lambda kind, start, length, verdict: ReviewedEvent(kind, start, start + length, verdict),
    st.sampled_from(["fall", "violence"]),
    st.floats(0, 30),
    st.floats(0, 8),
    st.sampled_from(["real", "false", "unsure", None]),
)


@given(reviewed_events, st.lists(reviewed_events, max_size=4))
def test_unreviewed_and_unsure_events_are_never_labeled_normal(event, other_events):
    clip_range = select_clip_range(event, other_events, (0.0, 40.0))
    if event.verdict in ("unsure", None):
        assert clip_range is None
    elif clip_range:
        first, last = clip_range.event_interval or (clip_range.end_s, clip_range.end_s)
        for other in other_events:
            is_same_event = (other.kind, other.verdict) == (event.kind, None)
            for start, end in ((clip_range.start_s, first), (last, clip_range.end_s)):
                overlap_s = min(end, other.end_s) - max(start, other.onset_s)
                assert other.verdict == "false" or is_same_event or overlap_s <= 1e-9


def test_false_alarm_overlapping_a_real_event_gives_no_clip():
    false_alarm = ReviewedEvent("violence", 10, 11, "false")
    assert select_clip_range(false_alarm, [], (0, 60)) == LabeledClipRange("normal", 5, 13, None)
    assert select_clip_range(false_alarm, [ReviewedEvent("fall", 10.5, 12, "real")], (0, 60)) is None
