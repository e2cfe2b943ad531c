"""Classification and naming of source addresses."""

import pytest

from lightanomaly.video.urls import derive_source_name, get_source_kind, redact_url


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://guard:secret@192.0.2.1/hall", "hall"),
        ("rtsp://192.0.2.1/live/1", "192.0.2.1"),
        ("http://host:80/flv?user=admin&password=Admin@Garden77", "flv"),
        ("rtsps://host:7441/abcdefgh", "host"),
    ],
)
def test_source_is_named_after_public_path_or_host(address, name):
    assert derive_source_name(address) == name


@pytest.mark.parametrize(
    "path", ["C:\\clips\\a@b.mp4", "12:30@door.mp4", "http/a.mp4", "hall:1@door.mp4", "fall=high", "a/b?.mp4"]
)
def test_file_path_is_not_redacted(path):
    assert redact_url(path) == path


@pytest.mark.parametrize(
    ("address", "kind"),
    [
        ("RTSP://camera/1", "stream"),
        ("0", "webcam"),
        ("/dev/video2", "webcam"),
        ("webcam:Front door", "webcam"),
        ("C:\\clips\\a.mp4", "file"),
        ("12:30.mp4", "file"),
        ("webcam.mp4", "file"),
    ],
)
def test_get_source_kind_classifies_address(address, kind):
    assert get_source_kind(address) == kind
