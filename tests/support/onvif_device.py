"""Fake ONVIF camera on loopback, which serves discovery probes and the SOAP calls that list streams."""

import base64
import hashlib
import re
import socketserver
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lxml import etree

SOAP_ENVELOPE = """<?xml version="1.0" encoding="UTF-8"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:tt="http://www.onvif.org/ver10/schema"
 xmlns:tds="http://www.onvif.org/ver10/device/wsdl" xmlns:trt="http://www.onvif.org/ver10/media/wsdl"
 xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing" xmlns:ter="http://www.onvif.org/ver10/error"
 xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery" xmlns:dn="http://www.onvif.org/ver10/network/wsdl">
<s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>"""
NOT_AUTHORIZED_FAULT = """<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode>
<s:Value>ter:NotAuthorized</s:Value>
</s:Subcode></s:Code><s:Reason><s:Text xml:lang="en">Refused</s:Text></s:Reason></s:Fault>"""
STALE_HOST = "127.0.0.9"
"""The incorrect address that the device reports for itself."""


def start_server(server):
    """Run `server` on a daemon thread, and return it."""
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


class FakeOnvifDevice:
    """Its clock is three hours slow, and it validates the timestamp of credentials against that clock."""

    def __init__(self, user="admin", password="secret", rtsp_port=8554, tls_context=None):
        self.user, self.password, self.rtsp_port = user, password, rtsp_port
        self.profiles = {"main": (1920, 1080, 25), "sub": (640, 360, 15), "tiny": (320, 180, 5)}
        """By token. Tokens such as `2-sub` belong to the channel before the hyphen."""
        self.faulty_profiles, self.h265_profiles = set(), set()
        """Only Media2 lists H.265 profiles, and the device has Media2 only if it has such profiles."""
        self.stream_uri_delay_s = 0
        self.utc_offset_hours = None
        """If set, the device reports only its local time."""
        self.reported_port = None
        self.invalid_responses = []
        self.probe_count = 0
        device = self

        class ProbeHandler(socketserver.BaseRequestHandler):
            def handle(self):
                for response in device.handle_probe(self.request[0].decode()):
                    self.request[1].sendto(response, self.client_address)

        class SoapHandler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = device.handle_soap_request(
                    etree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
                )
                self.send_response(400 if body is NOT_AUTHORIZED_FAULT else 200)
                self.send_header("Content-Type", "application/soap+xml")
                self.end_headers()
                self.wfile.write(SOAP_ENVELOPE.format(header="", body=body).encode())

            def log_message(self, *arguments):
                pass

        self._udp_server = start_server(socketserver.UDPServer(("127.0.0.1", 0), ProbeHandler))
        self._http_server = ThreadingHTTPServer(("127.0.0.1", 0), SoapHandler)
        if tls_context:
            self._http_server.socket = tls_context.wrap_socket(self._http_server.socket, server_side=True)
        start_server(self._http_server)
        self.probe_address, self.port = self._udp_server.server_address, self._http_server.server_port

    def close(self):
        for server in (self._udp_server, self._http_server):
            server.shutdown()
            server.server_close()

    def handle_probe(self, probe):
        """Return the datagrams that answer `probe`: `invalid_responses`, then the valid match."""
        assert "NetworkVideoTransmitter" in probe
        self.probe_count += 1
        header = f"""<a:Action>http://schemas.xmlsoap.org/ws/2005/04/discovery/ProbeMatches</a:Action>
            <a:MessageID>urn:uuid:{self.probe_count}</a:MessageID>
            <a:RelatesTo>{re.search(r"urn:uuid:[0-9a-f-]+", probe)[0]}</a:RelatesTo>"""
        body = f"""<d:ProbeMatches><d:ProbeMatch>
            <a:EndpointReference><a:Address>urn:uuid:camera</a:Address></a:EndpointReference>
            <d:Types>dn:NetworkVideoTransmitter</d:Types>
            <d:Scopes>onvif://www.onvif.org/name/East%20hall onvif://www.onvif.org/hardware/LA-1</d:Scopes>
            <d:XAddrs>http://{STALE_HOST}:{self.port}/onvif/device_service</d:XAddrs>
            <d:MetadataVersion>1</d:MetadataVersion></d:ProbeMatch></d:ProbeMatches>"""
        return [*self.invalid_responses, SOAP_ENVELOPE.format(header=header, body=body).encode()]

    def handle_soap_request(self, request):
        """Return the SOAP body that answers `request`."""
        operation = etree.QName(request.find("{*}Body")[0]).localname
        now = datetime.now(UTC) - timedelta(hours=3)
        is_media2 = "ver20" in request.find("{*}Body")[0].tag
        if operation == "GetSystemDateAndTime":
            tag = "LocalDateTime" if self.utc_offset_hours else "UTCDateTime"
            now += timedelta(hours=self.utc_offset_hours or 0)
            return f"""<tds:GetSystemDateAndTimeResponse><tds:SystemDateAndTime>
                <tt:DateTimeType>Manual</tt:DateTimeType><tt:DaylightSavings>false</tt:DaylightSavings>
                <tt:TimeZone><tt:TZ>CST{-(self.utc_offset_hours or 0)}</tt:TZ></tt:TimeZone>
                <tt:{tag}><tt:Time><tt:Hour>{now.hour}</tt:Hour><tt:Minute>{now.minute}</tt:Minute>
                <tt:Second>{now.second}</tt:Second></tt:Time><tt:Date><tt:Year>{now.year}</tt:Year>
                <tt:Month>{now.month}</tt:Month><tt:Day>{now.day}</tt:Day></tt:Date></tt:{tag}>
                </tds:SystemDateAndTime></tds:GetSystemDateAndTimeResponse>"""
        if not self._is_authorized(request, now):
            return NOT_AUTHORIZED_FAULT
        if operation == "GetServices":
            services = "".join(
                f"""<tds:Service><tds:Namespace>http://www.onvif.org/{version}/media/wsdl</tds:Namespace>
                <tds:XAddr>http://{STALE_HOST}:{self.reported_port or self.port}/onvif/media</tds:XAddr>
                </tds:Service>"""
                for version in (["ver10", "ver20"] if self.h265_profiles else ["ver10"])
            )
            return f"<tds:GetServicesResponse>{services}</tds:GetServicesResponse>"
        if operation == "GetProfiles":
            profiles = "".join(
                self._format_profile(name, *properties)
                for name, properties in self.profiles.items()
                if is_media2 or name not in self.h265_profiles
            )
            if is_media2:
                profiles = re.sub(r"tt:(VideoSource|VideoEncoder)Configuration", r"trt:\1", profiles)
            return f"<trt:GetProfilesResponse>{profiles}</trt:GetProfilesResponse>"
        time.sleep(self.stream_uri_delay_s)
        if request.findtext(".//{*}ProfileToken") in self.faulty_profiles:
            return NOT_AUTHORIZED_FAULT.replace("NotAuthorized", "Action")
        uri = f"rtsp://{self.user}:built-in@{STALE_HOST}:{self.rtsp_port}/{request.findtext('.//{*}ProfileToken')}"
        return f"""<trt:GetStreamUriResponse><trt:MediaUri><tt:Uri>{uri}</tt:Uri>
            </trt:MediaUri></trt:GetStreamUriResponse>"""

    def _is_authorized(self, request, now):
        user, digest, nonce, created_at = (
            request.findtext(f".//{{*}}{name}") for name in ("Username", "Password", "Nonce", "Created")
        )
        if user != self.user or abs(datetime.fromisoformat(created_at) - now) > timedelta(minutes=2):
            return False
        expected = hashlib.sha1(base64.b64decode(nonce) + created_at.encode() + self.password.encode())
        return base64.b64decode(digest) == expected.digest()

    @staticmethod
    def _format_profile(name, width, height, rate):
        return f"""<trt:Profiles token="{name}"><tt:Name>{name}</tt:Name>
            <tt:VideoSourceConfiguration><tt:SourceToken>source{name.rpartition("-")[0]}</tt:SourceToken>
            </tt:VideoSourceConfiguration>
            <tt:VideoEncoderConfiguration token="{name}"><tt:Name>{name}</tt:Name><tt:UseCount>1</tt:UseCount>
            <tt:Encoding>H264</tt:Encoding>
            <tt:Resolution><tt:Width>{width}</tt:Width><tt:Height>{height}</tt:Height></tt:Resolution>
            <tt:Quality>5</tt:Quality><tt:RateControl><tt:FrameRateLimit>{rate}</tt:FrameRateLimit>
            </tt:RateControl></tt:VideoEncoderConfiguration></trt:Profiles>"""
