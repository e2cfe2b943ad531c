"""Raises the faults of offline cameras: one for a recorder if all its cameras are offline, else one each."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.utils.url import Url

_CORRELATION_WINDOW_S = 1.5
"""A camera's fault waits this long for the other cameras of its recorder to go offline."""
_CONNECT_TIMEOUT_S = 15.0
"""The longer wait while the other cameras are still connecting, as after a start."""
_RECOVERY_TIMEOUT_S = 15.0
"""After a recorder's first camera has reconnected, the time for the others to follow."""


class CameraConnection(NamedTuple):
    """The inputs of one camera's offline fault."""

    id: str
    name: str
    source: str
    state: str
    cause: str
    is_quiet: bool


def _get_endpoint(source: str) -> str:
    """Return the host and port that identify a recorder; empty for a webcam."""
    url = Url.parse(source)
    return f"{url.host}:{url.port}" if url.host and url.port else url.host


class OfflineFaultTracker:
    """Correlates offline cameras by host and port. One thread calls `update_faults` periodically."""

    def __init__(self, faults: FaultRegistry) -> None:
        self._faults = faults
        self._endpoints: dict[str, str] = {}
        """Parsed endpoint by source address."""
        self._offline_since: dict[str, float] = {}
        self._recorder_offline_at: dict[str, float] = {}
        """By endpoint with an active fault, the latest time at which all its cameras were offline."""

    def update_faults(self, cameras: Iterable[CameraConnection], now: float) -> None:
        """Raise and clear faults for the state of all live `cameras` at the monotonic time `now`."""
        cameras = list(cameras)
        self._endpoints = {
            camera.source: self._endpoints.get(camera.source) or _get_endpoint(camera.source)
            for camera in cameras
        }
        self._offline_since = {
            camera.id: self._offline_since.get(camera.id, now)
            for camera in cameras
            if camera.state == "offline"
        }
        cameras_by_endpoint = defaultdict(list)
        for camera in cameras:
            cameras_by_endpoint[self._endpoints[camera.source] or camera.id].append(camera)
        for endpoint in {*cameras_by_endpoint, *self._recorder_offline_at}:
            members = cameras_by_endpoint[endpoint]
            is_recorder_offline = self._update_recorder_fault(endpoint, members, now)
            for camera in members:
                if camera.state not in ("offline", "connecting"):
                    self._faults.set_fault("offline", "", camera.id)
                elif camera.state == "offline" and not is_recorder_offline:
                    self._raise_camera_fault(camera, members, now)

    def _update_recorder_fault(self, endpoint: str, cameras: list[CameraConnection], now: float) -> bool:
        """Raise or clear the fault of one recorder, and return whether it is active."""
        offline_count = sum(camera.state == "offline" for camera in cameras)
        if offline_count == len(cameras) > 1:
            self._recorder_offline_at[endpoint] = now
            names = ", ".join(camera.name for camera in cameras)
            self._faults.set_fault(
                "offline",
                f"All {offline_count} cameras are offline ({names}): {cameras[0].cause}",
                camera_name=f"Recorder {endpoint}",
                is_quiet=all(camera.is_quiet for camera in cameras),
                topic=endpoint,
                cameras={camera.id: camera.name for camera in cameras},
            )
        elif endpoint in self._recorder_offline_at and (
            not offline_count or now - self._recorder_offline_at[endpoint] > _RECOVERY_TIMEOUT_S
        ):
            del self._recorder_offline_at[endpoint]
            self._faults.set_fault("offline", "", topic=endpoint)
        return endpoint in self._recorder_offline_at

    def _raise_camera_fault(
        self, camera: CameraConnection, recorder_cameras: list[CameraConnection], now: float
    ) -> None:
        states = {other.state for other in recorder_cameras}
        delay_s = _CONNECT_TIMEOUT_S if states == {"offline", "connecting"} else _CORRELATION_WINDOW_S
        if len(recorder_cameras) == 1 or now - self._offline_since[camera.id] >= delay_s:
            message = camera.cause[:1].upper() + camera.cause[1:]
            self._faults.set_fault("offline", message, camera.id, camera.name, camera.is_quiet)
