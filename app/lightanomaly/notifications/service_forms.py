"""Converts between the plain fields of e-mail and push services and their Apprise URLs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode

from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url, has_scheme

FormValues = Mapping[str, str]

_EMAIL_PATTERN = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")
_TOKEN_PATTERN = r"[\w.-]+"
_MAIL_SECURITY = {"STARTTLS": ("starttls", 587), "SSL/TLS": ("ssl", 465), "None": ("insecure", 25)}
"""Apprise's mode and the default port, by display name."""


class FormField(NamedTuple):
    """One input of a service's form."""

    key: str
    label: str
    placeholder: str = ""
    pattern: str = ".*"
    """What the value must match. A pattern that matches no empty string makes the field required."""
    is_secret: bool = False
    choices: tuple[str, ...] = ()


class ServiceForm(ABC):
    """The form of one service."""

    title: str
    hint: str
    fields: tuple[FormField, ...]

    def build_url(self, values: FormValues) -> str:
        """Return the Apprise URL for `values`. Raises UserError that names the first invalid field."""
        for field in self.fields:
            if not re.fullmatch(field.pattern, values[field.key]):
                error_text = (
                    "is not valid: check it for stray characters" if values[field.key] else "is missing"
                )
                raise UserError(f"“{field.label}” {error_text}")
        return self._format_url(values)

    def parse_url(self, text: str) -> FormValues | None:
        """Return the values that build exactly `text`, or None if it has options that this form lacks."""
        url = Url.parse(text)
        path, _, query = url.resource.partition("?")
        try:
            values = self._extract_values(url, unquote(path.strip("/")), dict(parse_qsl(query)))
            return values if self.build_url(values) == text else None
        except (UserError, KeyError):
            return None

    @abstractmethod
    def _format_url(self, values: FormValues) -> str: ...

    @abstractmethod
    def _extract_values(self, url: Url, path: str, query: dict[str, str]) -> FormValues: ...


def _parse_server(text: str) -> Url:
    """Parse a host, `host:port` or web address. Without a scheme, it is HTTPS."""
    url = Url.parse(text if has_scheme(text) else f"https://{text}")
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise UserError("“Server” must be a host name, with a port if it needs one, such as example.com:8443")
    return url


def _format_server(service_scheme: str, text: str) -> str:
    url = _parse_server(text)
    return f"{service_scheme}{'s' if url.scheme == 'https' else ''}://{url.location.rstrip('/')}"


def _extract_server(url: Url) -> str:
    """Return the web address of a URL whose last path segment is a topic or token."""
    base = url.location.partition("?")[0].rpartition("/")[0]
    return base if url.scheme.endswith("s") else f"http://{base}"


class EmailForm(ServiceForm):
    """E-mail through an SMTP server."""

    title = "E-mail"
    hint = "Gmail and iCloud need an app password, which you create in the account's security settings."
    fields = (
        FormField("to", "Send to", "guard@example.com, supervisor@example.com", ".+"),
        FormField(
            "server", "Mail server", "smtp.example.com, or smtp.example.com:2525", r"[\w.-]+(:\d{1,5})?"
        ),
        FormField("security", "Encryption", choices=tuple(_MAIL_SECURITY)),
        FormField("from", "Send from", "alarms@example.com", _EMAIL_PATTERN.pattern),
        FormField("user", "User", "If not the sender's address"),
        FormField("password", "Password", "If the server asks for one", is_secret=True),
    )

    def _format_url(self, values: FormValues) -> str:
        recipients = re.findall(r"[^,;\s]+", values["to"])
        for recipient in recipients or [values["to"]]:
            if not _EMAIL_PATTERN.fullmatch(recipient):
                raise UserError(f"{recipient} is not an e-mail address")
        server, (mode, default_port) = _parse_server(values["server"]), _MAIL_SECURITY[values["security"]]
        query = {"smtp": server.host, "mode": mode, "from": values["from"], "to": ",".join(recipients)}
        if values["password"]:
            query |= {"user": values["user"] or values["from"], "pass": values["password"]}
        scheme = "mailto" if mode == "insecure" else "mailtos"
        return f"{scheme}://{server.host}:{server.port or default_port}?{urlencode(query, quote_via=quote)}"

    def _extract_values(self, url: Url, path: str, query: dict[str, str]) -> FormValues:
        security = {mode: name for name, (mode, _) in _MAIL_SECURITY.items()}[query["mode"]]
        return {
            "to": query["to"].replace(",", ", "),
            "server": url.host if url.port == _MAIL_SECURITY[security][1] else f"{url.host}:{url.port}",
            "security": security,
            "from": query["from"],
            "user": "" if query.get("user") == query["from"] else query.get("user", ""),
            "password": query.get("pass", ""),
        }


class NtfyForm(ServiceForm):
    """Push to a topic of ntfy.sh or of a private ntfy server."""

    title = "Phone push: ntfy"
    hint = (
        "Install the ntfy app on the phone, and subscribe to the same topic. On ntfy.sh, anyone who knows "
        "the topic can read it, so make it long and hard to guess."
    )
    fields = (
        FormField("topic", "Topic", "Letters, digits, - and _", r"[A-Za-z0-9_-]{1,64}"),
        FormField("server", "Server", "ntfy.sh", r"(https?://)?[^/]*/?"),
        FormField("token", "Access token", "If the server asks for one", r"[\w.-]*", is_secret=True),
    )

    def _format_url(self, values: FormValues) -> str:
        server = _format_server("ntfy", values["server"] or "ntfy.sh")
        token = values["token"] and f"&token={values['token']}"
        return f"{server}/{values['topic']}?mode=private&priority=high&image=no{token}"

    def _extract_values(self, url: Url, path: str, query: dict[str, str]) -> FormValues:
        return {"topic": path, "server": _extract_server(url), "token": query.get("token", "")}


class PushoverForm(ServiceForm):
    """Push through Pushover."""

    title = "Phone push: Pushover"
    hint = "The user key is on your Pushover dashboard. Create an application there to get its token."
    fields = (
        FormField("user", "User key", "", "[A-Za-z0-9]+", is_secret=True),
        FormField("token", "Application token", "", "[A-Za-z0-9]+", is_secret=True),
    )

    def _format_url(self, values: FormValues) -> str:
        return f"pover://{values['user']}@{values['token']}?priority=high"

    def _extract_values(self, url: Url, path: str, query: dict[str, str]) -> FormValues:
        return {"user": url.user, "token": url.location.partition("?")[0]}


class GotifyForm(ServiceForm):
    """Push through a Gotify server."""

    title = "Phone push: Gotify"
    hint = "Create an application in Gotify to get its token. Gotify takes no snapshots."
    fields = (
        FormField("server", "Server", "gotify.example.com", ".+"),
        FormField("token", "Application token", "", _TOKEN_PATTERN, is_secret=True),
    )

    def _format_url(self, values: FormValues) -> str:
        return f"{_format_server('gotify', values['server'])}/{values['token']}?priority=high"

    def _extract_values(self, url: Url, path: str, query: dict[str, str]) -> FormValues:
        return {"server": _extract_server(url), "token": path.rpartition("/")[2]}


SERVICE_FORMS: tuple[ServiceForm, ...] = (EmailForm(), NtfyForm(), PushoverForm(), GotifyForm())
