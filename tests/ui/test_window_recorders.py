"""The Add Recorder dialog and the table of cameras."""

from lightanomaly.backup.passwords import collect_secrets, store_secrets
from lightanomaly.live.api.commands import RemoveCamera, SaveCamera, SaveCameras
from lightanomaly.live.credentials import resolve_camera_url, resolve_main_url
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.settings.secrets import get_secrets_path, read_secrets_file
from lightanomaly.ui.cameras.add_dialog import AddCameraDialog
from lightanomaly.ui.cameras.bulk_edit_dialog import BulkEditDialog
from lightanomaly.ui.cameras.recorder_dialog import AddRecorderDialog
from lightanomaly.ui.cameras.table_dialog import CameraTableDialog
from lightanomaly.utils.url import Url
from tests.support.rtsp import find_free_port, make_clip
from tests.support.rtsp_recorder import FakeRecorder
from tests.support.window import click_button, save_dialog, wait_for_dialog, wait_until


def get_column(dialog, heading):
    table = dialog.table
    column = [table.headerItem().text(index) for index in range(table.columnCount())].index(heading)
    return [table.topLevelItem(row).text(column) for row in range(table.topLevelItemCount())]


def test_16_channels_are_added_with_9_inputs_and_share_one_password(qtbot, window, rtsp, tmp_path, request):
    rtsp.add_camera("hall", make_clip(tmp_path / "hall.mp4", rate=10))
    paths = [f"/Streaming/Channels/{number}0{stream}" for number in range(1, 17) for stream in (1, 2)]
    recorder = FakeRecorder(rtsp.port, paths, "p#ss w@rd")
    request.addfinalizer(recorder.close)

    window.context.add_camera_requested.emit()
    click_button(qtbot, wait_for_dialog(qtbot, window, AddCameraDialog), "Add a recorder")
    dialog = wait_for_dialog(qtbot, window, AddRecorderDialog)
    dialog.make_combo_box.setCurrentText("Hikvision")  # Two clicks.
    dialog.host_field.setText(f"127.0.0.1:{recorder.port}")
    dialog.user_field.setText("admin")
    dialog.password_field.setText(recorder.password)
    click_button(qtbot, dialog, "Find channels")
    wait_until(qtbot, lambda: dialog.banner.get_text() == "Found 16 channels.")
    save_dialog(qtbot, dialog)
    wait_until(qtbot, lambda: sum(camera.analysed_hz > 0 for camera in window.context.cameras.values()) == 16)
    cameras = window.context.settings.current.cameras
    assert Url.parse(cameras[15].source).resource == "/Streaming/Channels/1602"
    assert Url.parse(cameras[15].main_source).resource == "/Streaming/Channels/1601"
    assert list(read_secrets_file().secrets.values()) == [recorder.password]

    window.open_camera_table()
    table_dialog = wait_for_dialog(qtbot, window, CameraTableDialog)
    wait_until(qtbot, lambda: get_column(table_dialog, "Keyframes") == ["every 1 s"] * 16)
    assert set(get_column(table_dialog, "Size")) == {"320×180"}
    window.context.send_command(SaveCamera(camera=cameras[0], password="mistyped"))
    wait_until(qtbot, lambda: all("Wrong password" in note for note in get_column(table_dialog, "Note")))
    assert recorder.refusal_count <= 4
    window.context.send_command(SaveCamera(camera=cameras[9], password=recorder.password))
    wait_until(qtbot, lambda: all(get_column(table_dialog, "Frame rate")))
    assert Url.parse(resolve_main_url(cameras[3])).password == recorder.password


def test_table_edits_imports_and_exports_cameras(qtbot, window, tmp_path):
    port, settings = find_free_port(), window.context.settings
    detection_settings = DetectionSettings(kinds=("running", "intrusion"), sensitivity="high")
    cameras = [
        Camera(name="Hall", source=f"rtsp://admin:old@127.0.0.1:{port}/1", watch=detection_settings),
        Camera(
            name="Yard",
            source=f"rtsp://admin:old@127.0.0.1:{port}/2",
            main_source=f"rtsp://127.0.0.1:{port}/3?key=hunter2",
        ),
    ]
    assert window.context.send_command(SaveCameras(cameras=cameras))
    window.open_camera_table()
    dialog = wait_for_dialog(qtbot, window, CameraTableDialog)
    dialog.table.selectAll()
    click_button(qtbot, dialog, "Edit selected")
    editor = wait_for_dialog(qtbot, dialog, BulkEditDialog)
    editor.template_combo_box.setCurrentText("Hall")
    editor.switch_combo_boxes["armed"].setCurrentText("No")
    editor.host_field.setText("localhost")
    editor.password_field.setText("hunter2")
    save_dialog(qtbot, editor)
    yard_camera = settings.current.cameras[1]
    assert (yard_camera.armed, yard_camera.watch.sensitivity, yard_camera.watch.kinds) == (
        False,
        "high",
        ("running",),
    )
    assert resolve_main_url(yard_camera) == f"rtsp://admin:hunter2@localhost:{port}/3?key=hunter2"

    backed_up_secrets = collect_secrets(settings.current)
    get_secrets_path().unlink()
    store_secrets(settings.current, backed_up_secrets)
    assert resolve_main_url(yard_camera) == f"rtsp://admin:hunter2@localhost:{port}/3?key=hunter2"

    dialog.export_cameras(path := tmp_path / "cameras.csv")
    wait_until(qtbot, lambda: "Exported 2 cameras" in dialog.banner.get_text())
    text = path.read_text(encoding="utf-8")
    assert "hunter2" not in text + settings.path.read_text()
    path.write_text(f"{text}Door,rtsp://localhost:{port}/1,,admin\n", encoding="utf-8")
    dialog.import_cameras(path)
    click_button(qtbot, wait_for_dialog(qtbot, dialog), "Import")
    wait_until(qtbot, lambda: get_column(dialog, "Note")[-1].startswith("Same address as Hall."))
    assert dialog.banner.get_text() == "1 camera added, 0 changed."
    assert Url.parse(resolve_camera_url(settings.current.cameras[2])).password == "hunter2"
    for camera in settings.current.cameras:
        assert read_secrets_file().secrets
        window.context.send_command(RemoveCamera(camera_id=camera.id))
    assert not read_secrets_file().secrets
