"""The URLs that the plain forms build, as Apprise reads them."""

import apprise
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.notifications.destination_test import send_test_notification
from lightanomaly.notifications.service_forms import EmailForm, GotifyForm, NtfyForm, PushoverForm
from lightanomaly.settings.schema import Destination
from lightanomaly.utils.errors import UserError

EMAIL_VALUES = {
    "to": "a+night@example.com, b@example.org",
    "server": "smtp.example.com",
    "security": "STARTTLS",
    "from": "alarms@example.com",
    "user": "",
    "password": "secret",
}


@given(st.text("a41 %&+#@/?:=é\\", min_size=1).map("x{}x".format), st.sampled_from(["", "DOMAIN\\kim"]))
def test_email_login_with_any_character_reaches_apprise_and_form_again(password, user):
    values = EMAIL_VALUES | {"password": password, "user": user}
    service = apprise.Apprise.instantiate(url := EmailForm().build_url(values))
    assert (service.user, service.password) == (user or "alarms@example.com", password)
    assert (service.smtp_host, service.port, service.secure_mode) == ("smtp.example.com", 587, "starttls")
    assert [address for _, address in service.targets] == ["a+night@example.com", "b@example.org"]
    assert EmailForm().parse_url(url) == values


@pytest.mark.parametrize(
    ("form", "values", "header"),
    [
        (NtfyForm(), {"topic": "alarms", "token": "tk_abc"}, "Authorization"),
        (GotifyForm(), {"token": "tk_abc"}, "X-Gotify-Key"),
    ],
)
def test_push_form_reaches_server_with_its_token(http_receiver, form, values, header):
    values = values | {"server": f"http://127.0.0.1:{http_receiver.port}"}
    send_test_notification(Destination(name="phone", kind="apprise", url=(url := form.build_url(values))))
    assert http_receiver.requests[0].headers[header].endswith("tk_abc")
    assert form.parse_url(url) == values
    assert form.parse_url(f"{url}&verify=no") is None


def test_pushover_form_builds_url_that_apprise_reads():
    values = {"user": "uA" * 15, "token": "aB" * 15}
    service = apprise.Apprise.instantiate(url := PushoverForm().build_url(values))
    assert {"user": service.user_key, "token": service.token} == PushoverForm().parse_url(url) == values


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"to": "a@example.com; guard"}, "guard is not"),
        ({"server": "a b"}, "Mail server"),
        ({"from": ""}, "missing"),
    ],
)
def test_invalid_field_is_named(changes, cause):
    with pytest.raises(UserError, match=cause):
        EmailForm().build_url(EMAIL_VALUES | changes)
