"""Secret storage in the keyring and in the fallback file."""

import keyring
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from keyring.backend import KeyringBackend

from lightanomaly.cli.doctor_checks import run_checks
from lightanomaly.live.credentials import resolve_credentials, store_credentials
from lightanomaly.settings.secrets import get_secret, get_secrets_path, set_secret


@pytest.fixture
def system_keyring():
    class InMemoryKeyring(KeyringBackend):
        priority = 1

        def get_password(self, service, name):
            return stored_secrets.get((service, name))

        def set_password(self, service, name, secret):
            stored_secrets[service, name] = secret

        def delete_password(self, service, name):
            del stored_secrets[service, name]

    stored_secrets, previous_keyring = {}, keyring.get_keyring()
    keyring.set_keyring(InMemoryKeyring())
    yield stored_secrets
    keyring.set_keyring(previous_keyring)


def test_secret_migrates_from_file_to_available_keyring(request):
    set_secret("door", "first")
    assert "first" in get_secrets_path().read_text()
    stored_secrets = request.getfixturevalue("system_keyring")
    assert get_secret("door") == "first"
    set_secret("door", "second")
    assert list(stored_secrets.values()) == ["second"] and "first" not in get_secrets_path().read_text()
    assert get_secret("door") == "second"
    set_secret("door", None)
    assert get_secret("door") is None


def test_state_directories_keep_separate_secrets_under_one_name(system_keyring, tmp_path, monkeypatch):
    system_keyring["lightanomaly", "notification/Phone"] = "of an earlier release"
    for name in ("east", "west"):
        monkeypatch.setenv("LIGHTANOMALY_HOME", str(tmp_path / name))
        assert get_secret("notification/Phone") == "of an earlier release"
        set_secret("notification/Phone", name)
    set_secret("notification/Phone", None)
    assert get_secret("notification/Phone") is None
    monkeypatch.setenv("LIGHTANOMALY_HOME", str((tmp_path / "east").rename(tmp_path / "moved")))
    assert get_secret("notification/Phone") == "east"


def test_doctor_names_secret_that_keyring_refused(system_keyring, monkeypatch, caplog):
    def reject_password(*arguments):
        raise keyring.errors.KeyringLocked

    monkeypatch.setattr(keyring, "set_password", reject_password)
    monkeypatch.setattr("lightanomaly.cli.doctor_checks.get_display_error", lambda: None)
    set_secret("camera/hall", "hunter22")
    result = next(result for result in run_checks(None) if result.check == "keyring")
    assert result.status == "warning" and "camera/hall" in result.detail
    assert str(get_secrets_path()) in result.detail and "hunter22" not in result.detail + caplog.text
    assert get_secret("camera/hall") == "hunter22"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("ab#@%/ *:?41", max_size=8), st.sampled_from(["/hall", ":554/a?x=1&password=zz"]))
def test_stored_url_is_redacted_and_resolves_to_original(password, url_suffix):
    address = f"rtsp://guard:zz{password}@192.0.2.1{url_suffix}"
    redacted_url = store_credentials("hall", address)
    assert "zz" not in redacted_url
    assert resolve_credentials(redacted_url, "hall") == address
    assert resolve_credentials(redacted_url.replace("2.1", "2.9"), "hall") == address.replace("2.1", "2.9")
