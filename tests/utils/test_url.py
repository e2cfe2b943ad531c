"""Parsing and redaction of well-formed and mistyped URLs."""

import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.cli.url_arguments import redact_url_arguments, restore_url_arguments
from lightanomaly.live.credentials import resolve_credentials, store_credentials
from lightanomaly.utils.url import Url, redact_text
from lightanomaly.video.urls import derive_source_name, redact_url

RESERVED_CHARACTER_PASSWORDS = [
    *("pa#ss", "p@ss", "100%", "a/b", "two words", "12/34", "a:b", "wh?y", "#@% /", "p@a.b/c", "pässwörd"),
    *("/abc", "80/x", "12?a=b"),
]
PASSWORD_TEMPLATES = [
    "rtsp://admin:{secret}@{host}/stream2",
    "rtsp://j.smith:{secret}@{host}",
    "http://{host}/flv?user=admin&password={secret}",
    "http://{host}/video.cgi?apikey={secret}&channel=1",
    "https://admin:{secret}@{host}/video?loginpas={secret}",
    "rtsp://{host}/user=admin_password={secret}_channel=1_stream=0.sdp",
    "mqtts://guard:{secret}@{host}",
    "rtsp:/admin:{secret}@{host}/live",
    "rtsp//admin:{secret}@{host}/live",
    "rtsp:admin:{secret}@{host}/live",
    "rtsp:///admin:{secret}@{host}/live",
    "rtsp;//admin:{secret}@{host}/live",
    "rtsp:\\\\admin:{secret}@{host}/live",
    "'rtsp://admin:{secret}@{host}/live'",
    "admin:{secret}@{host}/live",
    "{host}/video?password={secret}",
]
TOKEN_TEMPLATES = [
    "rtsps://192.0.2.1:7441/{secret}?enableSrtp",
    "rtsp://{host}/{secret}",
    "https://{host}/live/{secret}/index.m3u8",
    "https://{host}/video?session={secret}",
    "https://{secret}@{host}/video",
    "http://{host}/api/webhook/{secret}?to=guard@example.com",
    "gotifys://{host}/{secret}",
    "rtsp://admin;{secret}@{host}/live",
    "192.0.2.1:7441/{secret}",
]
HOSTS = ["192.0.2.10:554", "192.0.2.10", "host:80", "camera", "ha.local:8123", "nvr.example.com:10554"]


def generate_addresses(count):
    """Yield seeded pairs of an address and the secret in it."""
    generator = random.Random(0)
    for _ in range(count):
        template = generator.choice(PASSWORD_TEMPLATES + TOKEN_TEMPLATES)
        characters = generator.choices(string.ascii_letters + string.digits, k=20)
        for _ in range(generator.randint(0, 3) if template in PASSWORD_TEMPLATES else 0):
            characters[generator.randint(1, 18)] = generator.choice("@#%/ ?&:=!$;_")
        secret = "".join(characters)
        yield template.format(secret=secret, host=generator.choice(HOSTS)), secret


def list_leaked_substrings(secret, text):
    """Return the substrings of 5 characters of `secret` that occur in `text`, in any case."""
    return [part for i in range(len(secret) - 4) if (part := secret[i : i + 5].lower()) in text.lower()]


def test_no_substring_of_secret_reaches_name_argument_or_log_line():
    for address, secret in generate_addresses(3000):
        outputs = [redact_url(address), derive_source_name(address), repr(Url.parse(address))]
        outputs += redact_url_arguments([address, f"--model={address}"])
        assert restore_url_arguments(outputs[-2:-1] * 2) == [address] * 2
        if address.startswith(("rtsp:/", "http", "mqtt", "gotify")):
            outputs.append(redact_text(f"Cannot open '{address}': refused"))
        assert not list_leaked_substrings(secret, " ".join(outputs)), (address, outputs)


def test_stored_address_is_redacted_once_and_resolves_to_original():
    for address, _ in generate_addresses(150):
        if Url.parse(address).scheme:
            source = store_credentials("hall", address)
            assert redact_url(source) == source
            assert resolve_credentials(source, "hall") == address


def test_new_password_keeps_stored_path_token():
    source = store_credentials("hall", "rtsps://guard:old@192.0.2.1:7441/abcd")
    assert resolve_credentials(source, "hall", "new") == "rtsps://guard:new@192.0.2.1:7441/abcd"


@pytest.mark.parametrize(
    "command", ["train --out model", "scan", "report a.pdf --since", "doctor", "monitor"]
)
def test_no_secret_in_argument_reaches_output_or_state_directory(cli, home, tmp_path, command):
    result = cli(
        *command.split(),
        "rtsp:/guard:Zq7w@Garden77@127.0.0.1/hall",
        cwd=tmp_path,
    )
    stored_text = "".join(path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file())
    assert result.returncode and "***" in result.stderr
    assert not list_leaked_substrings("Zq7w@Garden77", result.stdout + result.stderr + stored_text)


@pytest.mark.parametrize("user", ["admin", "j.smith"])
@pytest.mark.parametrize("password", RESERVED_CHARACTER_PASSWORDS)
def test_unencoded_password_is_parsed_and_redacted(user, password):
    url = Url.parse(f"rtsp://{user}:{password}@10.0.0.5:554/live?channel=1")
    assert (url.location, url.user, url.password) == ("10.0.0.5:554/live?channel=1", user, password)
    assert str(url) == f"rtsp://{user}:***@10.0.0.5:554/live?channel=1"


@pytest.mark.parametrize("password", ["8080/Garden", "a@b?c=d"])
def test_password_that_resembles_host_is_parsed_before_named_host(password):
    assert Url.parse(f"rtsp://admin:{password}@camera/live").password == password


@given(st.text(st.characters(codec="utf-8"), min_size=1), st.text(st.characters(codec="utf-8"), min_size=1))
def test_replaced_login_survives_parsing(user, password):
    url = Url.parse(Url.parse("rtsp://old:one@camera/main").replace_login(user, password).text)
    assert (url.location, url.user, url.password) == ("camera/main", user, password)


@pytest.mark.parametrize(
    ("address", "hostname"),
    [
        ("rtsp://10.0.0.5:554/a@b", "10.0.0.5"),
        ("http://camera/x@2.mjpg", "camera"),
        ("rtsp://[::1]:554/live", "::1"),
        ("http://host:80/flv?user=admin&password=Admin@Garden77", "host"),
        ("http://ha.local:8123/api/webhook/SECRET?to=guard@example.com", "ha.local"),
    ],
)
def test_at_sign_in_path_or_query_is_not_a_login(address, hostname):
    assert (Url.parse(address).hostname, Url.parse(address).userinfo) == (hostname, "")


def test_standard_parsing_uses_host_that_browser_would_use():
    assert Url.parse("http://ha:9000/a@10.0.0.5:80/b", is_standard_preferred=True).host == "ha"
    assert Url.parse("http://me:p#s@ha/a", is_standard_preferred=True).password == "p#s"


@pytest.mark.parametrize(
    "resource",
    [
        *("/Streaming/Channels/101", "/cam/realmonitor?channel=1&subtype=1", "/h264Preview_01_main"),
        *("/axis-media/media.amp?resolution=640x360", "/backgarden12", "/FrontDoorCamera", "/?action=stream"),
    ],
)
def test_common_camera_paths_stay_readable(resource):
    assert str(Url.parse(f"rtsp://admin@camera{resource}")) == f"rtsp://admin@camera{resource}"


def test_ambiguous_percent_sequence_gives_both_encodings():
    encodings = Url.parse("rtsp://u:a%41@camera/").list_encodings()
    assert [url.text for url in encodings] == ["rtsp://u:aA@camera/", "rtsp://u:a%2541@camera/"]
