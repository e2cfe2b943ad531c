"""The stream addresses of common cameras and recorders. docs/guide/recorders.md gives the source of each."""

from typing import NamedTuple


class AddressTemplate(NamedTuple):
    """RTSP paths, in which `{channel}` is the channel number from 1."""

    sub_path: str
    main_path: str


class RestreamServer(NamedTuple):
    """A go2rtc server, whose HTTP API lists the names of its streams."""

    api_port: int
    api_path: str
    rtsp_port: int = 8554


ONVIF = "ONVIF (most makes)"
UNIFI = "UniFi Protect"
ADDRESS_TEMPLATES = {
    "Axis": AddressTemplate(
        "/axis-media/media.amp?camera={channel}&resolution=640x360", "/axis-media/media.amp?camera={channel}"
    ),
    "Dahua, Amcrest": AddressTemplate(
        "/cam/realmonitor?channel={channel}&subtype=1", "/cam/realmonitor?channel={channel}&subtype=0"
    ),
    "Hikvision": AddressTemplate("/Streaming/Channels/{channel}02", "/Streaming/Channels/{channel}01"),
    "Reolink": AddressTemplate("/Preview_{channel:02}_sub", "/Preview_{channel:02}_main"),
    "Reolink, older firmware": AddressTemplate(
        "/h264Preview_{channel:02}_sub", "/h264Preview_{channel:02}_main"
    ),
    "Tapo": AddressTemplate("/stream2", "/stream1"),
    "Uniview camera": AddressTemplate("/media/video2", "/media/video1"),
    "Uniview recorder": AddressTemplate("/unicast/c{channel}/s1/live", "/unicast/c{channel}/s0/live"),
}
RESTREAM_SERVERS = {
    "Frigate": RestreamServer(5000, "/api/go2rtc/streams"),
    "go2rtc": RestreamServer(1984, "/api/streams"),
}
MAKES = (ONVIF, *sorted([*ADDRESS_TEMPLATES, *RESTREAM_SERVERS, UNIFI], key=str.casefold))
