"""Tests of dataset loading: class names, directory layouts, groups and `labels.csv`."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.datasets.class_names import parse_recording_name, resolve_label
from lightanomaly.datasets.labels_csv import read_labels
from lightanomaly.datasets.loader import load_clips, read_dataset
from lightanomaly.utils.errors import UsageError, UserError


@pytest.fixture
def create_dataset(tmp_path):
    """Return a factory for datasets of empty video files, which the loader never opens."""

    def create_files(*videos, labels_csv=None):
        root = tmp_path / "site"
        for video in videos:
            (root / video).parent.mkdir(parents=True, exist_ok=True)
            (root / video).touch()
        if labels_csv is not None:
            (root / "labels.csv").write_bytes(
                labels_csv if isinstance(labels_csv, bytes) else labels_csv.encode()
            )
        return root

    return create_files


def get_labels(clips):
    return {clip.path.stem: clip.label for clip in clips}


def get_issue_codes(dataset):
    return [issue.code for issue in dataset.issues]


@pytest.mark.parametrize(
    ("label", "names"),
    [
        ("fall", ["Fall", "falls", "FALLING", "01_fall", "Fall videos", "fall-forward"]),
        ("violence", ["Fight", "fights", "Violence", "violent_clips"]),
        (
            "normal",
            ["NonViolence", "no fight", "ADL", "Not Fall", "nofall", "NONFIGHT", "non-violent", "Normal"],
        ),
        ("normal", ["false alarms", "not climbing", "Activities of Daily Living", "no event", "fall-free"]),
        ("abnormal", ["Abnormal", "anomalies", "not normal"]),
        ("climbing", ["climbing", "Climbing videos"]),
        ("wrong-way", ["Wrong Way", "wrongWay"]),
        ("nodding", ["nodding"]),
        (
            None,
            ["misc", "0", "1", "positive", "negative", "near fall", "fall or not", "fall and normal", "no"],
        ),
        (None, ["lying", "New folder (2)", "fake fights", "cam1", "not not fall", "not sure", "fall_neg"]),
    ],
)
def test_class_name_resolves_to_label(label, names):
    assert {name: resolve_label(name) for name in names} == dict.fromkeys(names, label)


@pytest.mark.parametrize(
    "videos",
    [
        ["train/Fall/a.mp4", "test/NotFall/b.MP4"],
        ["Fall/train/a.mp4", "ADL/walking/day 1/b.mp4"],
        ["Fall Detection Dataset/Fall/a.mp4", "Fall Detection Dataset/ADL/b.mp4"],
        ["abnormal/falls/a.mp4", "normal/running/b.mp4"],
        ["Subject 1/Fall/a.mp4", "Subject 2/ADL/b.mp4"],
        ["fall/a.mp4", "fall/._a.mp4", "fall/Thumbs.db", ".Trash/fall/c.mp4", "normal/b.mp4"],
    ],
)
def test_directory_layouts_resolve_to_same_labels(create_dataset, videos):
    assert get_labels(load_clips([create_dataset(*videos)])) == {"a": "fall", "b": "normal"}


def test_class_directories_can_be_passed_directly(create_dataset):
    root = create_dataset("Falls/a.mp4", "normal/hall/b.mp4")
    assert get_labels(load_clips([root / "Falls", root / "normal"])) == {"a": "fall", "b": "normal"}


def test_repeated_directory_is_loaded_once(create_dataset):
    root = create_dataset("fall/a.mp4", "normal/b.mp4")
    assert len(load_clips([root, root / "fall", root / "normal/.."])) == 2


@pytest.mark.parametrize(
    ("video", "name"), [("misc/c.mp4", "misc"), ("c.mp4", "site"), ("fall/not fall/c.mp4", "fall/not fall")]
)
def test_ambiguous_class_name_requires_override(create_dataset, video, name):
    root = create_dataset("fall/a.mp4", "normal/b.mp4", video)
    with pytest.raises(UsageError, match=f'--class "{name}='):
        load_clips([root])
    assert get_labels(load_clips([root], {name: "Normal"})) == {"a": "fall", "b": "normal", "c": "normal"}
    assert get_labels(load_clips([root], {name.upper(): "skip"})) == {"a": "fall", "b": "normal"}


def test_known_class_name_can_be_overridden(create_dataset):
    root = create_dataset("Fight/a.mp4", "normal/b.mp4", labels_csv="path,label\nFight/a.mp4,violence\n")
    assert get_labels(load_clips([root], {"fight": "Play Wrestling"}))["a"] == "play-wrestling"
    with pytest.raises(UsageError, match="No class is named fihgt"):
        load_clips([root], {"fihgt": "normal"})


def test_empty_class_and_empty_directory_are_reported(create_dataset, tmp_path):
    root = create_dataset("normal/b.mp4", "fall/notes.txt")
    assert get_issue_codes(read_dataset([root])) == ["empty_class"]
    with pytest.raises(UserError, match="holds no videos"):
        load_clips([root / "fall"])
    with pytest.raises(UsageError, match="does not exist"):
        load_clips([tmp_path / "absent"])


def test_locations_and_chunk_names_define_groups(create_dataset):
    root = create_dataset("fall/hall/a.mp4", "normal/hall/b.mp4", "fall/ward/c.mp4", "normal/ward/d.mp4")
    assert [clip.group for clip in load_clips([root])] == ["hall", "ward", "hall", "ward"]
    create_dataset(
        "fall/door_part1.mp4",
        "normal/Door_part2.mp4",
        "normal/door.mp4",
        "fall/fall-01.mp4",
        "fall/fall-02.mp4",
    )
    groups = {clip.path.stem: clip.group for clip in load_clips([root])}
    assert groups["door_part1"] == groups["Door_part2"] == groups["door"]
    assert groups["fall-01"] != groups["fall-02"]


@pytest.mark.parametrize(
    ("stem", "recording"),
    [
        ("hall part 2", "hall"),
        ("hall-Scene-014", "hall"),
        ("hall-00.00.01.000-00.00.05.500-seg1", "hall"),
        ("cam3_20260412_007", "cam3_20260412"),
        ("fall_007", None),
        ("counterpart", None),
        ("IMG_2041", None),
    ],
)
def test_recording_name_is_parsed_from_stem(stem, recording):
    assert parse_recording_name(stem) == recording


HEADER = "path,label,start,end,group\n"


@pytest.mark.parametrize(
    "labels_csv",
    [
        HEADER + "fall/é a.mp4,fall,2.5,65.2,hall\n",
        "\ufeffPath;Label;Start;End;Group\r\nfall\\é a.mp4;Fall;2,5;1:05,2;Hall\r\n;;;;\r\n",
        "Falls in March,,,,\n\n" + HEADER + '\nfall/e\u0301 a.mp4, fall ,"2,5",0:01:05.2,hall\n',
        "sep=;\nFile name;Group;Start (s);End (s);Notes\nÉ A.MP4;hall;2.5 s;65.2 s;slipped\n",
        HEADER.replace(",", "\t") + "C:\\Users\\guard\\site\\fall\\é a.mp4\tforward\t2.5\t65.2\thall\n",
        HEADER + "./fall/é a,fall,2.5,40,hall\nfall/é a.mp4,fall,30,65.2,\nfall/é a.mp4,normal,70,80,hall\n",
    ],
)
def test_spreadsheet_csv_variants_are_parsed(create_dataset, labels_csv):
    dataset = read_dataset([create_dataset("fall/é a.mp4", labels_csv=labels_csv)])
    assert [(c.label, c.intervals, c.group) for c in dataset.clips] == [("fall", ((2.5, 65.2),), "hall")]
    assert not dataset.issues


@pytest.mark.parametrize(
    ("labels_csv", "error_pattern"),
    [
        (HEADER + "fall/a.mp4,fall,2,5,3,5,hall", "line 2: it has more cells"),
        (HEADER + "fall/a.mp4,fall,5,2,hall", "line 2: the end, 2, comes before"),
        (HEADER + "\nfall/a.mp4,fall,5,,hall", "line 3: it needs both"),
        (HEADER + "fall/a.mp4,fall,soon,9,hall", "'soon' is not a time"),
        (HEADER + 'fall/a.mp4,fall,"1,234",2000,hall', "could be 1234 or 1.234"),
        (HEADER + "fall/a.mp4,normal,,,hall", "in the folder fall, but line 2"),
        (HEADER + "a.mp4,fall,1,2,hall", "could be fall/a.mp4, normal/a.mp4"),
        (HEADER + "fall/aa.mp4,fall,1,2,hall", "there is no video fall/aa.mp4"),
        (HEADER + "fall/a.mp4,fall,1,2,hall\nfall/a.mp4,fall,4,5,ward", "groups hall and ward"),
        ("path,label,start_frame,end_frame\nfall/a.mp4,fall,10,50", "'start_frame' in seconds"),
        ("fall/a.mp4,fall,1,2,hall", "no header"),
        (HEADER.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_invalid_labels_file_raises_specific_error(create_dataset, labels_csv, error_pattern):
    with pytest.raises(UserError, match=error_pattern):
        load_clips([create_dataset("fall/a.mp4", "normal/a.mp4", labels_csv=labels_csv)])


def test_labels_file_labels_flat_directory(create_dataset):
    root = create_dataset("a.mp4", "b.mp4", labels_csv="file,class\na.mp4,Fight\nb.mp4,NonFight\n")
    assert get_labels(load_clips([root])) == {"a": "violence", "b": "normal"}


@given(
    st.sampled_from(["no ", "Non", "not_", "NO-", "without "]),
    st.sampled_from(["Fall", "fights", "VIOLENCE"]),
)
def test_a_negated_event_is_normal(negation, event):
    assert resolve_label(negation + event) == "normal"


def test_loader_does_not_import_numpy():
    code = "import sys, lightanomaly.datasets.loader; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_public_datasets_load_without_issues(shared):
    dataset = read_dataset([shared / "footage"])
    assert not dataset.issues
    falls = [clip for clip in dataset.clips if clip.dataset_name == "urfall" and clip.is_event]
    assert (
        len(falls) == 30
        and len({clip.group for clip in falls}) == 5
        and all(clip.intervals for clip in falls)
    )


@pytest.mark.parametrize(
    ("labels_csv", "intervals", "group", "warnings"),
    [
        ("path,label,onset,offset,Room\na.mp4,fall,1,2,hall", ((1, 2),), "hall", []),
        (
            "path,start,end,group,offset,room,by\na.mp4,1,2,hall,9,12,me",
            ((1, 2),),
            "hall",
            ["unread_columns"],
        ),
        ("path,label,start,end,group,offset,room\na.mp4,fall,1,2,hall,9,12", ((1, 2),), "hall", []),
        ("path,group,Notes,\na.mp4,hall,dark,", (), "hall", []),
        ("path,label,strat,edn,group\na.mp4,fall,1,2,hall", (), "hall", ["unread_columns"]),
        ("path,label,room,person\na.mp4,fall,hall,Ann", (), "site/fall/a.mp4", ["unread_columns"]),
    ],
)
def test_nonstandard_headings_are_mapped_or_reported(create_dataset, labels_csv, intervals, group, warnings):
    dataset = read_dataset([create_dataset("fall/a.mp4", labels_csv=labels_csv)])
    assert (dataset.clips[0].intervals, dataset.clips[0].group, get_issue_codes(dataset)) == (
        intervals,
        group,
        warnings,
    )


def test_misspelled_time_heading_is_reported(create_dataset):
    with pytest.raises(UserError, match="no column is headed start"):
        load_clips([create_dataset("fall/a.mp4", labels_csv="path,strat,end\na.mp4,1,2")])


@pytest.mark.parametrize(
    ("row", "row_count", "message"),
    [("a.mp4,fall\n", 1_000_000, "over 100,000 rows"), ("a," * 30_000, 1, "line 2: it has over 50,000")],
    ids=["rows", "line"],
)
def test_oversized_labels_file_is_rejected_with_its_limit(tmp_path, row, row_count, message):
    (tmp_path / "labels.csv").write_text("path,label\n" + row * row_count)
    with pytest.raises(UserError, match=message):
        read_labels(tmp_path / "labels.csv")


def test_scientific_notation_is_read_and_total_rows_and_fences_are_skipped(tmp_path):
    text = "```csv\npath,label,start,end\na.mp4,fall,1.25E+01,14\nTotal,,12.5,14\n```\n"
    (tmp_path / "labels.csv").write_text(text)
    assert [(row.path, row.interval) for row in read_labels(tmp_path / "labels.csv")] == [
        ("a.mp4", (12.5, 14))
    ]


@pytest.mark.parametrize(("row_path", "expected_codes"), [("fall/a.mp4", []), ("a.mp4", ["labels_above"])])
def test_labels_above_the_directory_are_used_unless_ambiguous(tmp_path, row_path, expected_codes):
    (tmp_path / "fall").mkdir()
    (tmp_path / "fall/a.mp4").touch()
    (tmp_path / "labels.csv").write_text(f"path,start,end\n{row_path},2,3\nnormal/a.mp4,,\n")
    dataset = read_dataset([tmp_path / "fall"])
    assert [issue.code for issue in dataset.issues] == expected_codes
    assert dataset.clips[0].intervals == (() if expected_codes else ((2, 3),))


@pytest.mark.parametrize("name", ["Normale", "Норма", "正常"])
def test_translations_of_normal_are_no_new_kind(name):
    assert resolve_label(name) == "normal"
