"""Tests of the stratified group splits."""

from collections import Counter
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.splits import split_by_group, split_into_folds


@given(
    st.lists(st.tuples(st.sampled_from(["normal", "fall", "violence"]), st.integers(0, 7))), st.integers(0, 9)
)
def test_split_keeps_groups_intact_and_every_class_in_training(rows, seed):
    clips = [LabeledClip(Path(str(n)), label, (), str(group)) for n, (label, group) in enumerate(rows)]
    training, held_out = split_by_group(clips, seed=seed)
    assert len(training) + len(held_out) == len(clips)
    assert not {clip.group for clip in training} & {clip.group for clip in held_out}
    assert {clip.label for clip in training} == {clip.label for clip in clips}


def test_split_holds_out_20_percent_of_each_class():
    clips = [LabeledClip(Path(str(n)), "fall" if n < 20 else "normal", (), str(n)) for n in range(100)]
    assert [clip.label for clip in split_by_group(clips)[1]] == ["fall"] * 4 + ["normal"] * 16


@given(st.lists(st.tuples(st.sampled_from(["normal", "fall"]), st.integers(0, 7))), st.integers(0, 9))
def test_folds_contain_each_included_group_exactly_once(rows, seed):
    clips = [LabeledClip(Path(str(n)), label, (), str(group)) for n, (label, group) in enumerate(rows)]
    folds = split_into_folds(clips, 3, seed, excluded_groups={"0"})
    expected = (
        [clip for clip in clips if clip.group != "0"] if len({clip.group for clip in clips}) > 1 else []
    )
    assert Counter(clip for fold in folds for clip in fold) == Counter(expected)
    assert sum(len({clip.group for clip in fold}) for fold in folds) == len({clip.group for clip in expected})
