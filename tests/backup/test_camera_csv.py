"""Export and import of the camera list."""

import csv

import pytest

from lightanomaly.backup.camera_csv import read_camera_csv, write_camera_csv
from lightanomaly.settings.schema import Camera
from lightanomaly.utils.errors import UserError


def test_export_has_no_secret_or_formula_and_imports_unchanged(tmp_path):
    cameras = [
        Camera(name="=1+1;@SUM(A1)", source="rtsp://admin:***@192.0.2.1/a", shared_login=True, armed=False),
        Camera(
            name="Küche, east", source="rtsps://192.0.2.2:7441/***", main_source="rtsps://192.0.2.2:7441/***"
        ),
        Camera(name="Desk", source="webcam"),
    ]
    unredacted_camera = Camera(
        name="Typed", source="http://a:hunter2@192.0.2.3/v?pwd=hunter2", main_source="rtsp://a:hunter2@h/m"
    )
    write_camera_csv(path := tmp_path / "cameras.csv", [*cameras, unredacted_camera])
    text = path.read_text(encoding="utf-8-sig")
    assert "hunter2" not in text
    assert next(csv.DictReader(text.splitlines()))["name"] == "'=1+1;'@SUM(A1)"
    assert read_camera_csv(path, [*cameras, unredacted_camera])[:3] == cameras


def test_spreadsheet_form_is_read_and_rows_share_a_login(tmp_path):
    (path := tmp_path / "cameras.csv").write_text(
        "Site list\n\nCamera;URL;User name;Password;Armed;Room\n"
        "Hall;rtsp://192.0.2.1/1;admin;p@ss;FALSE;4\n;;;;;\nYard;rtsp://192.0.2.1/2;\uff41dmin\0;;Yes;5\n"
    )
    assert [(camera.source, camera.shared_login, camera.armed) for camera in read_camera_csv(path, [])] == [
        ("rtsp://admin:p%40ss@192.0.2.1/1", True, False),
        ("rtsp://admin:***@192.0.2.1/2", True, True),
    ]


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("Hall,rtsp://h/2,,", "earlier row has the name"),
        ("Yard,rtsp://a:hunter2@h/2,,", "another password"),
        ("Yard,rtsp:/a:hunter2@h/2,,", "an address starts with"),
        ("Yard,rtsps://h:7441/***,,", "replace"),
        ("Yard,rtsp://h/2,maybe,", "armed must be"),
        ("Yard,rtsp://h/2,,a:hunter2@h", "main stream"),
        ("Yard,rtsp://h/2,,,extra", "more cells"),
    ],
)
def test_invalid_row_is_rejected_with_its_line(tmp_path, row, expected_message):
    (path := tmp_path / "cameras.csv").write_text(
        f"name,address,armed,main_address\nHall,rtsp://a:b@h/1,,\n{row}\n"
    )
    with pytest.raises(UserError, match=f"line 3: .*{expected_message}") as error_info:
        read_camera_csv(path, [])
    assert "hunter2" not in str(error_info.value)
