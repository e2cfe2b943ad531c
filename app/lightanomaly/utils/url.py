"""`Url`, which parses and redacts the address of every camera, destination and broker."""

import re
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import quote, unquote

from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url_secrets import (
    SECRET_MASK,
    SECRET_PARAMETER_PATTERN,
    is_token,
    redact_resource,
)

_SCHEME = r"[a-z][a-z0-9+.-]{1,15}://"
_KNOWN_SCHEME = r"(?:rtsps?|rstp|rtmps?|https?|mqtts?|mailtos?|ntfys?|gotifys?)"
_MISTYPED_SCHEME = rf"{_KNOWN_SCHEME}(?:\s?[:;]\s?[/\\]+|:|//|\\\\)"
_URL_PATTERN = re.compile(rf"({_SCHEME})(.*)", re.IGNORECASE | re.DOTALL)
_LOCATION_PATTERN = re.compile(
    r"(?P<host>\[[0-9a-f:.]+(?:%[\w.-]+)?\]|[\w.-]+)(?::(?P<port>\d{0,5}))?(?P<resource>[/?#].*)?",
    re.IGNORECASE | re.DOTALL,
)
_HOST_LITERAL_PATTERN = re.compile(r"\[.*\]|localhost|\d{1,3}(\.\d{1,3}){3}")
_SERVICE_PORTS = (80, 81, 88, 443, 554, 1935, 7441, 7447, 8000, 8080, 8123, 8443, 8554)
_PUBLIC_PATH_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "file")
"""In other schemes, such as those of push services, the whole path is a credential."""
_TOKEN_PATH_PORTS = (7441, 7447)
"""Ports of UniFi Protect, whose stream paths are the credential."""
_MISTYPED_URL_PATTERN = re.compile(
    rf"""[^\w/\\]*(?P<scheme>{_MISTYPED_SCHEME}|[a-z]{{2,8}}:/(?=.*@))  # A wrong separator or a stray quote.
    | .*://
    | [a-z][\w.@-]+:.*@(?![^/]*\.(?:mp4|pdf|csv|json|zip)$)  # A login without a scheme.
    | [\w.-]+:\d{{2,5}}[/?] | [\w.-]+/.*\?\w+=  # A host without a scheme.""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_NAMED_SECRET_PATTERN = re.compile(
    r"(?i)(?<![a-z])((?:login)?(?:password|passwd|pass|pwd|pas|token|auth|secret|key)=)[^&\s]+"
)
"""Stored camera IDs depend on this pattern, through `Url.identity`. Do not change it."""
_URL_IN_TEXT_PATTERN = re.compile(
    rf"\b(?:{_SCHEME}|{_KNOWN_SCHEME}:?[/\\](?=.*@))(?:(?:(?!{_SCHEME}).){{0,512}}@)?\S*", re.IGNORECASE
)


@dataclass(frozen=True, repr=False)
class Url:
    """An address split into its raw components. `str` and `repr` are redacted; `text` is not.

    Parsing never fails. Text that is not a valid URL has an empty `host`, and is redacted entirely.
    """

    scheme: str
    userinfo: str
    """Raw `user:password`, without the `@`."""
    location: str
    """Raw host, port, path and query."""

    @classmethod
    def parse(cls, text: str, is_standard_preferred: bool = False) -> Self:
        """Parse `text`, whose password may be percent-encoded or contain any character unencoded.

        Args:
            text: The address as the user typed it.
            is_standard_preferred: If `text` is a valid URL for a browser, use the host that it would use.
        """
        if not (match := _URL_PATTERN.fullmatch(text.strip())):
            return cls("", "", text.strip())
        scheme, remainder = match[1][:-3].lower(), match[2]
        offsets = [0, *(at_sign.end() for at_sign in re.finditer("@", remainder))]
        url_candidates = [
            cls(scheme, remainder[: max(0, offset - 1)], remainder[offset:]) for offset in offsets
        ]
        valid_readings = [url_candidate for url_candidate in url_candidates if url_candidate.host]
        for url_candidate in valid_readings:
            if (
                "@" not in url_candidate.location
                or (is_standard_preferred and not re.search("[/?#]", url_candidate.userinfo))
                or url_candidate._owns_later_at_signs(url_candidates[-1])
            ):
                return url_candidate
        return cls(scheme, "", remainder) if not valid_readings else cls("", "", text.strip())

    def _owns_later_at_signs(self, last_reading: "Url") -> bool:
        """Whether each `@` in `location` belongs to the path or query, and not to an unencoded password."""
        before_at_sign = self.resource.partition("@")[0]
        if (
            _HOST_LITERAL_PATTERN.fullmatch(self.host)
            or not (self.userinfo or ":" in self.location.removesuffix(self.resource))
            or SECRET_PARAMETER_PATTERN.search(before_at_sign)
        ):
            return True
        should_use_last_host = "." not in self.host or _HOST_LITERAL_PATTERN.fullmatch(last_reading.host)
        if should_use_last_host and last_reading.host and last_reading.location != last_reading.host:
            return False
        return bool(
            self.port in _SERVICE_PORTS
            or re.match(r"[^#]*\?\w+=", before_at_sign)
            or (self.userinfo and self.port and self.resource.startswith("/"))
            or (self.port and "." in self.host and not re.search("[:/]", last_reading.location))
        )

    def _get_location_part(self, name: str) -> str:
        match = _LOCATION_PATTERN.fullmatch(self.location) if self.scheme else None
        return (match[name] or "") if match and 0 < int(match["port"] or 1) < 2**16 else ""

    @property
    def host(self) -> str:
        """The lowercase host, with brackets if it is an IPv6 address. Empty if the URL is invalid."""
        return self._get_location_part("host").lower()

    @property
    def hostname(self) -> str:
        """The host in the form that sockets take."""
        return self.host.strip("[]")

    @property
    def port(self) -> int | None:
        """The explicit port, if any."""
        return int(port) if (port := self._get_location_part("port")) else None

    @property
    def resource(self) -> str:
        """The raw path, query and fragment."""
        return self._get_location_part("resource")

    @property
    def user(self) -> str:
        """The decoded user name."""
        return _unquote_if_encoded(self.userinfo.partition(":")[0])

    @property
    def password(self) -> str:
        """The decoded password."""
        return _unquote_if_encoded(self.userinfo.partition(":")[2])

    @property
    def text(self) -> str:
        """The complete address, including its secrets. Use it only to connect or for the secret store."""
        return f"{self.scheme and self.scheme + '://'}{self.userinfo and self.userinfo + '@'}{self.location}"

    @property
    def identity(self) -> str:
        """Text to hash into a stable ID: unchanged by a new password, but distinct for each path token."""
        user, _, password = self.userinfo.partition(":")
        location = _NAMED_SECRET_PATTERN.sub(rf"\1{SECRET_MASK}", self.location)
        return replace(self, userinfo=f"{user}:{SECRET_MASK}" if password else user, location=location).text

    def replace_login(self, user: str = "", password: str = "") -> Self:
        """Return a copy with the percent-encoded `user` and `password`, or with no login."""
        return replace(self, userinfo=quote(user, safe="*") + (password and ":" + quote(password, safe="*")))

    def replace_endpoint(self, host: str, port: int | None, scheme: str = "") -> Self:
        """Return a copy with another `host` and `port` and, if it is given, another `scheme`."""
        host = f"[{host}]" if ":" in host and not host.startswith("[") else host
        location = f"{host}{f':{port}' if port else ''}{self.resource}"
        return replace(self, scheme=scheme or self.scheme, location=location)

    def list_encodings(self) -> list[Self]:
        """Return the encoded URLs to try, in order: `a%41` may be an encoded `aA` or the literal password."""
        passwords = dict.fromkeys((self.password, self.userinfo.partition(":")[2]))
        # FFmpeg ignores a login that has no colon.
        return [
            replace(url, userinfo=url.userinfo + ":") if url.userinfo and not url.password else url
            for url in (self.replace_login(self.user, password) for password in passwords)
        ]

    def require_scheme(self, schemes: tuple[str, ...]) -> Self:
        """Return `self`. Raises UserError, without quoting it, unless it has a host and one of `schemes`."""
        labels = self.host.removesuffix(".").split(".")
        if self.scheme in schemes and all(0 < len(label) < 64 for label in labels):
            return self
        scheme_list = " or ".join(f"{scheme}://" for scheme in schemes)
        raise UserError(f"the address must be {scheme_list} and then a host, with a port if it needs one")

    def redact(self) -> str:
        """Return the address with each secret replaced by `SECRET_MASK`, and the rest unchanged."""
        if not self.host:
            match = _MISTYPED_URL_PATTERN.match(self.text)
            prefix = f"{self.scheme}://" if self.scheme else match[0] if match and match["scheme"] else ""
            return prefix + SECRET_MASK
        user, colon, password = self.userinfo.partition(":")
        # A lone user name may be a token, or a login whose colon was mistyped.
        if user and not password and (is_token(user) or not re.fullmatch(r"[\w.-]+(%40[\w.-]+)?", user)):
            user = SECRET_MASK
        is_path_secret = self.port in _TOKEN_PATH_PORTS or self.scheme not in _PUBLIC_PATH_SCHEMES
        location = self.location.removesuffix(self.resource) + redact_resource(self.resource, is_path_secret)
        return replace(self, userinfo=user + colon + (password and SECRET_MASK), location=location).text

    def __str__(self) -> str:
        return self.redact()

    def __repr__(self) -> str:
        return f"Url({self.redact()!r})"


def _unquote_if_encoded(raw_text: str) -> str:
    """Percent-decode `raw_text`, unless a stray `%` or a reserved character shows that it is not encoded."""
    if re.search(r"%(?![0-9a-fA-F]{2})|[ #@/?]", raw_text):
        return raw_text
    try:
        return unquote(raw_text, errors="strict")
    except UnicodeDecodeError:
        return raw_text


def has_scheme(text: str) -> bool:
    """Return whether `text` starts with `scheme://`."""
    return bool(_URL_PATTERN.match(text.strip()))


def resembles_url(text: str) -> bool:
    """Return whether `text` is a URL or a mistyped one, such as `rtsp:/user:password@host`."""
    return bool(_MISTYPED_URL_PATTERN.match(text.strip()))


def redact_text(text: str) -> str:
    """Mask the secrets of all URLs, and each `password=` value, in free text. It errs towards masking."""
    return _NAMED_SECRET_PATTERN.sub(rf"\1{SECRET_MASK}", "\n".join(map(_redact_line, text.split("\n"))))


def _redact_line(line: str) -> str:
    redacted_line, offset = "", 0
    for match in _URL_IN_TEXT_PATTERN.finditer(line):
        address = match[0].rstrip("'\"):,.")
        redacted_address = Url.parse(address).redact()
        redacted_line += line[offset : match.start()] + redacted_address
        offset = match.start() + len(address)
        if redacted_address.endswith(SECRET_MASK) and not address.endswith(SECRET_MASK):
            return redacted_line  # The secret may continue after a space.
    return redacted_line + line[offset:]
