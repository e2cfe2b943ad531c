"""Decides which destinations get a notification, by contact, camera, alarm type and hours."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from lightanomaly.notifications.payload import Notification
from lightanomaly.settings.schema import Camera, Destination, Schedule, is_scheduled
from lightanomaly.vision.kinds import PERSON_DOWN

_REFERENCE_MONDAY = datetime(2024, 1, 1)


def covers_camera(destination: Destination, camera_id: str, camera_name: str) -> bool:
    """Return whether the destination is routed to the camera. An empty ID is the system, which all cover."""
    return not (destination.cameras and camera_id) or bool({camera_id, camera_name} & {*destination.cameras})


def covers_kind(destination: Destination, kind: str) -> bool:
    """Return whether the destination is routed to alarms of `kind`."""
    return not destination.kinds or kind in destination.kinds


def is_on_duty(destination: Destination, times: Iterable[datetime | None]) -> bool:
    """Return whether one of the aware `times` is within the destination's hours."""
    return any(time and is_scheduled(destination.schedule, time.astimezone()) for time in times)


def is_subscribed(destination: Destination, notification: Notification, is_escalated: bool = False) -> bool:
    """Return whether the destination gets `notification` during its hours."""
    if not covers_camera(destination, notification.camera_id, notification.camera):
        return False
    if notification.type in ("fault", "recovered"):
        return destination.faults and destination.contact == "first"
    if not covers_kind(destination, notification.kind):
        return False
    if destination.contact == "second":
        return notification.type == "unacknowledged" or (notification.type == "acknowledged" and is_escalated)
    if notification.type == "acknowledged":
        return destination.kind != "apprise"  # Automation needs state changes; people do not.
    return notification.type != "unacknowledged"


def describe_routing_gap(
    destinations: Sequence[Destination], cameras: Sequence[Camera], kinds: Sequence[str]
) -> str:
    """Describe the first mistake or gap in the routes of first contacts, or return an empty string.

    Args:
        destinations: All destinations. With no enabled first contact, nothing counts as a gap.
        cameras: The saved cameras.
        kinds: The alarm types of the model. A camera's rule-based types are added to them.
    """
    camera_keys = {key for camera in cameras for key in (camera.id, camera.name)}
    for destination in destinations:
        if unknown_keys := [key for key in destination.cameras if key not in camera_keys]:
            return f"{destination.name} is routed to the camera {unknown_keys[0]}, which does not exist"
    contacts = [item for item in destinations if item.enabled and item.contact == "first"]
    for camera in cameras if contacts else ():
        for kind in (
            kind for kind in (*kinds, PERSON_DOWN, *camera.watch.kinds) if kind not in camera.watch.kinds_off
        ):
            routed_contacts = [
                c for c in contacts if covers_camera(c, camera.id, camera.name) and covers_kind(c, kind)
            ]
            if time := _find_uncovered_time(
                routed_contacts, camera.watch.get_schedule(kind, camera.schedule)
            ):
                suffix = f" on {time:%A} at {time:%H:%M}" if routed_contacts else ""
                return f"No one is notified of {kind.replace('_', ' ')} at {camera.name}{suffix}"
    return ""


def _find_uncovered_time(destinations: Sequence[Destination], armed_schedule: Schedule) -> datetime | None:
    """Return the first local time of the week that is in `armed_schedule` and in no destination's hours."""
    # A gap starts where a destination's interval ends or where one of the camera's begins.
    boundaries = {interval.end for destination in destinations for interval in destination.schedule}
    boundaries |= {_REFERENCE_MONDAY.time(), *(interval.start for interval in armed_schedule)}
    for day_index in range(7):
        for boundary in sorted(boundaries):
            time = datetime.combine(_REFERENCE_MONDAY + timedelta(days=day_index), boundary)
            is_covered = any(is_scheduled(destination.schedule, time) for destination in destinations)
            if not is_covered and is_scheduled(armed_schedule, time):
                return time
    return None
