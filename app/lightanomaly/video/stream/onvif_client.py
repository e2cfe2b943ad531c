"""SOAP client for the ONVIF operations that list streams. It tolerates responses that violate the schema."""

import contextlib
import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import TypeAlias

import requests
import urllib3
from lxml import etree
from requests.auth import HTTPDigestAuth
from zeep.wsse.username import UsernameToken

from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.http_reader import create_direct_session

DEVICE_NAMESPACE = "http://www.onvif.org/ver10/device/wsdl"
TIMEOUT_S = 20.0
"""Timeout of one request."""
_ENVELOPE = (
    '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:tt="http://www.onvif.org/ver10/schema">'
    '<s:Header/><s:Body><{operation} xmlns="{namespace}">{arguments}</{operation}></s:Body></s:Envelope>'
)
_MAX_RESPONSE_BYTES = 8 * 2**20
_POSIX_ZONE_PATTERN = re.compile(r"(?:<[^>]*>|[A-Za-z]+)([+-]?)(\d{1,2})(?::(\d\d))?")

Element: TypeAlias = etree._Element


class OnvifClient:
    """Calls one device with one login. Thread-safe."""

    def __init__(self, user: str, password: str) -> None:
        self._user, self._password = user, password
        self._clock_offset = timedelta()

    def synchronize_clock(self, device_url: str) -> None:
        """Adopt the device's clock: it rejects a login whose timestamp is far from its own."""
        response, document = self._post_envelope(
            device_url, _build_envelope(DEVICE_NAMESPACE, "GetSystemDateAndTime", ""), None
        )
        with contextlib.suppress(ValueError, OverflowError):
            device_time = _parse_device_time(document) or parsedate_to_datetime(
                response.headers.get("Date", "")
            )
            self._clock_offset = device_time.replace(tzinfo=UTC) - datetime.now(UTC)

    def call_operation(
        self, service_url: str, namespace: str, operation: str, arguments: str = ""
    ) -> Element:
        """Return the response to `operation`, whose `arguments` are XML. Raises SourceError."""
        envelope, http_auth = _build_envelope(namespace, operation, arguments), None
        if self._user:
            created_at = datetime.now(UTC) + self._clock_offset
            token = UsernameToken(self._user, self._password, use_digest=True, created=created_at)
            token.apply(envelope, {})
            http_auth = HTTPDigestAuth(self._user, self._password)
        response, document = self._post_envelope(service_url, envelope, http_auth)
        if (result := document.find(f".//{{*}}{operation}Response")) is not None:
            return result
        fault_text = " ".join(str(text) for fault in document.iter("{*}Fault") for text in fault.itertext())
        if response.status_code == 401 or re.search("authoriz|authenticat", fault_text, re.IGNORECASE):
            raise SourceError("wrong user name or password for ONVIF", "wrong_password")
        raise SourceError("it does not answer as an ONVIF camera; is ONVIF switched on in it?")

    def _post_envelope(
        self, url: str, envelope: Element, auth: HTTPDigestAuth | None
    ) -> tuple[requests.Response, Element]:
        """Return the response and its document, which is empty unless the body is XML."""
        name = etree.QName(envelope[-1][0])
        content_type = f'application/soap+xml; charset=utf-8; action="{name.namespace}/{name.localname}"'
        try:
            with (
                create_direct_session() as session,
                session.post(
                    url,
                    etree.tostring(envelope),
                    headers={"Content-Type": content_type},
                    auth=auth,
                    timeout=TIMEOUT_S,
                    stream=True,
                    allow_redirects=False,
                ) as response,
            ):
                body = response.raw.read(_MAX_RESPONSE_BYTES, decode_content=True)
        except (OSError, urllib3.exceptions.HTTPError):
            raise SourceError("the camera does not answer at that address", "unreachable") from None
        document = None
        with contextlib.suppress(etree.XMLSyntaxError):
            document = etree.fromstring(body, etree.XMLParser(resolve_entities=False, recover=True))
        return response, etree.Element("empty") if document is None else document


def find_text(element: Element, path: str) -> str:
    """Return the text of the first descendant at `path`, whose steps match any namespace; or empty text."""
    return (element.findtext(".//" + "/".join(f"{{*}}{step}" for step in path.split("/"))) or "").strip()


def _build_envelope(namespace: str, operation: str, arguments: str) -> Element:
    return etree.fromstring(_ENVELOPE.format(namespace=namespace, operation=operation, arguments=arguments))


def _parse_device_time(document: Element) -> datetime | None:
    """Return the device's time in UTC, from `UTCDateTime` or else from its local time and time zone."""
    for name in ("UTCDateTime", "LocalDateTime"):
        if (element := document.find(f".//{{*}}{name}")) is None:
            continue
        year, month, day, hour, minute, second = (
            int(find_text(element, part)) for part in ("Year", "Month", "Day", "Hour", "Minute", "Second")
        )
        device_time = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        if name == "UTCDateTime":
            return device_time
        if zone := _POSIX_ZONE_PATTERN.match(find_text(document, "TZ")):
            # A POSIX offset is what is added to the local time to give UTC.
            offset = timedelta(hours=int(zone[2]), minutes=int(zone[3] or 0)) * (-1 if zone[1] == "-" else 1)
            return device_time + offset - timedelta(hours=find_text(document, "DaylightSavings") == "true")
    return None
