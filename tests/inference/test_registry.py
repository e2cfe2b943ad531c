"""Tests of model export, import, renaming, activation, rollback and deletion."""

import io
import json
import shutil
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lightanomaly.inference import bundle_archive, registry
from lightanomaly.inference.bundle import DEFAULT_MODEL, MANIFEST_FILE, load_bundle, seal_bundle
from lightanomaly.live import model_history
from lightanomaly.live.api.commands import SaveCamera
from lightanomaly.live.engine import Engine
from lightanomaly.settings import paths
from lightanomaly.settings.schema import Camera
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UserError
from tests.support.models import create_shifted_model


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return create_shifted_model(tmp_path_factory.mktemp("models") / "ward", "Ward <b>3</b>", fall=1)


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle.directory, tmp_path / "copy")


def list_user_models():
    return {model_info.name: model_info for model_info in registry.list_models() if not model_info.is_shipped}


def create_zip(directory, target, prefix="", method=ZIP_DEFLATED, **extra_files):
    with ZipFile(target, "w", method) as zip_file:
        for path in directory.iterdir():
            zip_file.write(path, prefix + path.name)
        for name, content in extra_files.items():
            zip_file.writestr(name, content)
    return target


def assert_import_rejected(source, error_pattern):
    """Assert that the import fails with `error_pattern`, and leaves nothing in the registry."""
    with pytest.raises(UserError, match=error_pattern) as error:
        bundle_archive.import_model(source)
    assert ".work-" not in str(error.value)
    assert not list(paths.get_user_models_directory().iterdir())


def test_export_import_and_rename_preserve_bundle(bundle, tmp_path):
    bundle_archive.export_model(bundle, tmp_path / "ward.zip")
    key = bundle_archive.import_model(tmp_path / "ward.zip")
    bundle_archive.import_model(bundle.directory / MANIFEST_FILE)
    assert set(list_user_models()) == {"Ward <b>3</b>", "Ward <b>3</b> (2)"}
    registry.rename_model(list_user_models()["Ward <b>3</b>"], "  ../Flur\nSüd ")
    assert (load_bundle(key).manifest.name, load_bundle(key).digest) == ("../Flur Süd", bundle.digest)
    for name, error_pattern in ("ward <B>3</B> (2)", "Another model"), (" ", "from 1 to"):
        with pytest.raises(UserError, match=error_pattern):
            registry.rename_model(list_user_models()["../Flur Süd"], name)


def test_import_extracts_only_bundle_files(bundle, tmp_path):
    foreign_files = {
        "../escaped.npz": b"x",
        "ward/../../escaped.npz": b"x",
        "ward/run.py": b"x",
        "__MACOSX/._a": b"x",
    }
    key = bundle_archive.import_model(
        create_zip(bundle.directory, tmp_path / "a.zip", "ward/", **foreign_files)
    )
    assert {p.name for p in load_bundle(key).directory.iterdir()} == {
        p.name for p in bundle.directory.iterdir()
    }
    assert not list(tmp_path.rglob("escaped*"))


def test_corrupt_model_is_rejected_with_specific_error(bundle_copy, tmp_path):
    archive_bytes = create_zip(bundle_copy, tmp_path / "whole.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(archive_bytes[: len(archive_bytes) // 2])
    assert_import_rejected(tmp_path / "cut.zip", "cut.zip is damaged, or is not a model")
    assert_import_rejected(tmp_path / "absent.zip", "No such file")
    assert_import_rejected(
        create_zip(bundle_copy, tmp_path / "bz.zip", method=ZIP_BZIP2), "other than deflate"
    )
    manifest = load_bundle(bundle_copy).manifest
    (bundle_copy / "people.tflite").write_bytes(b"not a network")
    assert_import_rejected(bundle_copy, "people.tflite does not match its checksum")
    seal_bundle(bundle_copy, manifest)
    assert_import_rejected(bundle_copy, "cannot be run")
    (bundle_copy / MANIFEST_FILE).unlink()
    assert_import_rejected(bundle_copy, "has no manifest.json")


def test_invalid_action_classifier_is_rejected_on_import(bundle_copy):
    manifest = load_bundle(bundle_copy).manifest
    shutil.copyfile(bundle_copy / "people.tflite", bundle_copy / "closeup-3.tflite")
    seal_bundle(bundle_copy, manifest)
    assert_import_rejected(bundle_copy, "it does not run")


def test_newer_format_is_rejected(bundle_copy):
    manifest = load_bundle(bundle_copy).manifest
    np.savez(bundle_copy / "replay.npz", format=np.array(3))
    seal_bundle(bundle_copy, manifest)
    assert_import_rejected(bundle_copy, "needs a newer LightAnomaly")
    (bundle_copy / MANIFEST_FILE).write_text(json.dumps({"format": 99, "unheard_of": 1}))
    assert_import_rejected(bundle_copy, "format 99: it needs a newer LightAnomaly")


def test_oversized_archive_is_rejected(bundle_copy, tmp_path):
    zeros = bytes(bundle_archive.MAX_BUNDLE_BYTES)
    assert_import_rejected(
        create_zip(bundle_copy, tmp_path / "outer.zip", **{"more.tflite": zeros}), "too large"
    )
    with ZipFile(inner_archive := io.BytesIO(), "w", ZIP_DEFLATED) as zip_file:
        zip_file.writestr("a.npy", zeros)
    assert_import_rejected(
        create_zip(bundle_copy, tmp_path / "inner.zip", **{"more.npz": inner_archive.getvalue()}), "too large"
    )


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 400), st.integers(1, 255))
def test_flipped_byte_gives_same_model_or_error(bundle, tmp_path, offset_from_end, bit_mask):
    bundle_archive.export_model(bundle, target := tmp_path / "ward.zip")
    content = bytearray(target.read_bytes())
    content[-offset_from_end] ^= bit_mask
    target.write_bytes(content)
    try:
        assert load_bundle(bundle_archive.import_model(target)).digest == bundle.digest
    except UserError as error:
        assert "ward.zip" in str(error)


def test_activation_rollback_and_deletion_update_cameras(bundle):
    first_key, second_key = (bundle_archive.import_model(bundle.directory) for _ in range(2))
    with Engine(settings_store := SettingsStore()) as engine:

        def get_camera_models():
            return {camera.name: camera.model for camera in engine.get_state().cameras}

        for name in ("hall", "yard"):
            engine.send_command(
                SaveCamera(camera=Camera(id=name, name=name, source="rtsp://127.0.0.1:9/none"))
            )
        shipped_name, first_name, second_name = (
            load_bundle(key).manifest.name for key in (DEFAULT_MODEL, first_key, second_key)
        )
        assert model_history.describe_rollback(settings_store.current) is None
        model_history.activate_model(first_key, "hall", settings_store.current, engine.send_command)
        assert get_camera_models() == {"hall": first_name, "yard": shipped_name}
        with pytest.raises(UserError, match=r"in use \(hall\)"):
            registry.delete_model(list_user_models()[first_name], settings_store.current)
        model_history.activate_model(second_key, None, settings_store.current, engine.send_command)
        assert get_camera_models() == {"hall": second_name, "yard": second_name}
        model_history.roll_back_model(settings_store.current, engine.send_command)
        assert get_camera_models() == {"hall": first_name, "yard": shipped_name}

        model_history.activate_model(second_key, "hall", settings_store.current, engine.send_command)
        registry.delete_model(list_user_models()[first_name], settings_store.current)
        model_history.roll_back_model(settings_store.current, engine.send_command)
        assert get_camera_models() == {"hall": shipped_name, "yard": shipped_name}

        (list_user_models()[second_name].directory / "heads.npz").write_bytes(b"")
        assert "checksum" in list_user_models()[second_key].error_message
        with pytest.raises(UserError, match="checksum"):
            model_history.activate_model(second_key, None, settings_store.current, engine.send_command)
        assert get_camera_models() == {"hall": shipped_name, "yard": shipped_name}
        registry.delete_model(list_user_models()[second_key], settings_store.current)
        with pytest.raises(UserError, match="shipped"):
            registry.delete_model(registry.list_models()[0], settings_store.current)
    assert not list_user_models()
