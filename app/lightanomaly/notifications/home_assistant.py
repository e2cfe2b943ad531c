"""Builds the MQTT discovery messages that announce a camera to Home Assistant."""

from lightanomaly import __version__

DISCOVERY_TOPIC_FILTER = "homeassistant/+/+/+/config"
ALARM_EVENT_TYPES = ("incident", "stayed_down")
"""The notification types that fire the event entity."""


def build_discovery_messages(
    device_id: str, camera_name: str, camera_topic: str, status_topic: str
) -> dict[str, object]:
    """Return the configuration of each entity of one camera, by discovery topic."""

    def build_binary_sensor(name: str, device_class: str, condition_template: str) -> tuple[str, dict]:
        return "binary_sensor", {
            "name": name,
            "device_class": device_class,
            "state_topic": f"{camera_topic}/state",
            "json_attributes_topic": f"{camera_topic}/state",
            "value_template": "{{ 'ON' if " + condition_template + " else 'OFF' }}",
        }

    entities: list[tuple[str, dict]] = [
        build_binary_sensor("Alarm", "safety", "value_json.alarm"),
        build_binary_sensor("Problem", "problem", "value_json.state != 'live'"),
        (
            "image",
            {"name": "Snapshot", "image_topic": f"{camera_topic}/snapshot", "content_type": "image/jpeg"},
        ),
        (
            "event",
            {"name": "Incident", "state_topic": f"{camera_topic}/event", "event_types": ALARM_EVENT_TYPES},
        ),
    ]
    return {
        f"homeassistant/{component}/{device_id}/{entity['name'].lower()}/config": entity
        | {
            "unique_id": f"{device_id}_{entity['name'].lower()}",
            "availability_topic": status_topic,
            "device": {"identifiers": [device_id], "name": camera_name, "manufacturer": "LightAnomaly"},
            "origin": {"name": "LightAnomaly", "sw_version": __version__},
        }
        for component, entity in entities
    }
