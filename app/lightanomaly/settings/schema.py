"""Pydantic schema of `settings.toml`. Field names are the keys in the file."""

import re
import socket
import uuid
from collections.abc import Sequence
from datetime import datetime
from datetime import time as Time
from operator import not_
from pathlib import PureWindowsPath
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from lightanomaly.vision.kinds import (
    DEFAULT_KINDS,
    DEFAULT_PERSON_DOWN_S,
    KIND_SPECS,
    PERSON_DOWN_RANGE_S,
    RULE_KINDS,
    Sensitivity,
)
from lightanomaly.vision.priority import Priority, get_default_priority
from lightanomaly.vision.rotation import Rotation
from lightanomaly.vision.zones import Zone


class SettingsModel(BaseModel):
    """Base of the settings tables. Frozen, and rejects unknown keys so that a misspelling is reported."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps")
INVALID_ADDRESS_MESSAGE = (
    "an address starts with rtsp://, rtsps://, http://, https://, rtmp://, rtmps:// or webcam"
)
_STREAM_PATTERN = re.compile(rf"({'|'.join(STREAM_SCHEMES)})://", re.IGNORECASE)
_ADDRESS_PATTERN = re.compile(rf"{_STREAM_PATTERN.pattern}|webcam(:|$)|/dev/|\d\d?$", re.IGNORECASE)
_TIME_OF_DAY_PATTERN = re.compile(r"(\d{1,2})(?:[:.h](\d\d))?(?::\d\d)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)


def _parse_day(value: object) -> object:
    """Normalize a day name, or a prefix of three or more letters, to a `Day`. Other values pass through."""
    text = str(value).strip().lower()
    return text[:3] if len(text) >= 3 and any(name.startswith(text) for name in _DAY_NAMES) else value


def _parse_time_of_day(value: object) -> Time:
    """Parse a 24-hour or am/pm time. `24:00` is midnight."""
    if match := _TIME_OF_DAY_PATTERN.fullmatch(str(value).strip()):
        hour, minute, meridiem = int(match[1]), int(match[2] or 0), (match[3] or "").lower()
        if meridiem and 1 <= hour <= 12:
            return Time(hour % 12 + 12 * (meridiem == "p"), minute)
        if not meridiem and isinstance(value, str | Time) and (hour < 24 or (hour, minute) == (24, 0)):
            return Time(hour % 24, minute)
    raise ValueError(f'{value} is not a time of day: write it as "22:30"')


class ScheduleInterval(SettingsModel):
    """A weekly interval in local time. If `end` is at or before `start`, it ends on the next day."""

    days: tuple[Annotated[Day, BeforeValidator(_parse_day)], ...] = Field(default=DAYS, min_length=1)
    start: Annotated[Time, BeforeValidator(_parse_time_of_day)] = Time(0)
    end: Annotated[Time, BeforeValidator(_parse_time_of_day)] = Time(0)

    def contains_time(self, local_time: datetime) -> bool:
        """Return whether `local_time` is in the interval."""
        is_active_today, was_active_yesterday = (
            DAYS[local_time.weekday()] in self.days,
            DAYS[local_time.weekday() - 1] in self.days,
        )
        if self.start < self.end:
            return is_active_today and self.start <= local_time.time() < self.end
        return (is_active_today and local_time.time() >= self.start) or (
            was_active_yesterday and local_time.time() < self.end
        )


def is_scheduled(schedule: Sequence[ScheduleInterval], local_time: datetime) -> bool:
    """Return whether `local_time` is in an interval of `schedule`. An empty schedule always applies."""
    return not schedule or any(interval.contains_time(local_time) for interval in schedule)


Schedule = Annotated[tuple[ScheduleInterval, ...], Field(max_length=200)]


class AlarmRule(SettingsModel):
    """Settings of one kind on one camera: an entry of `watch.rules`. None inherits the default."""

    sensitivity: Sensitivity | None = None
    """Replaces `watch.sensitivity`."""
    schedule: Schedule | None = None
    """Replaces the camera's `schedule`. Empty means always."""
    priority: Priority | None = None


def normalize_kind(name: str) -> str:
    """Return the built-in kind that `name` spells in any case. Other names are only stripped."""
    name = name.strip()
    return name.lower() if name.lower() in KIND_SPECS else name


def _parse_integer(value: object) -> object:
    """Convert quoted digits, as pydantic does for `int` but not for `Literal`. Other values pass through."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class DetectionSettings(BaseModel):
    """What to detect in one camera or recording: the `watch` table."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kinds: tuple[str, ...] = ()
    """Rule-based kinds that are enabled in addition to the model's kinds."""
    kinds_off: tuple[str, ...] = ()
    """Kinds that are on by default, and disabled."""
    sensitivity: Sensitivity = "normal"
    """Applies to each kind whose rule sets no sensitivity."""
    zones: tuple[Zone, ...] = ()
    loiter_s: float = Field(default=60.0, ge=1, le=86_400)
    person_down_s: float = Field(
        default=DEFAULT_PERSON_DOWN_S,
        ge=PERSON_DOWN_RANGE_S[0],
        le=PERSON_DOWN_RANGE_S[1],
        exclude_if=lambda value: value == DEFAULT_PERSON_DOWN_S,
    )
    """Not serialized at its default, because fleet peers before 0.6.0 reject the key."""
    rules: dict[Annotated[str, AfterValidator(normalize_kind)], AlarmRule] = Field(
        default={}, exclude_if=not_
    )
    """By kind. Not serialized while empty, because fleet peers before 0.6.0 reject the key."""
    rotate: Annotated[Rotation, BeforeValidator(_parse_integer)] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """Clockwise degrees that make frames upright for analysis. None detects it, and is not serialized."""

    @field_validator("rules")
    @classmethod
    def _remove_empty_rules(cls, rules: dict[str, AlarmRule]) -> dict[str, AlarmRule]:
        return {kind: rule for kind, rule in rules.items() if rule != _EMPTY_RULE}

    def get_rule(self, kind: str) -> AlarmRule:
        """Return the rule of `kind`, which is empty if it has none."""
        return self.rules.get(kind, _EMPTY_RULE)

    def get_sensitivity(self, kind: str) -> Sensitivity:
        """Return the sensitivity in effect for `kind`."""
        return self.get_rule(kind).sensitivity or self.sensitivity

    def get_priority(self, kind: str) -> Priority:
        """Return the priority in effect for `kind`."""
        return self.get_rule(kind).priority or get_default_priority(kind)

    def get_schedule(self, kind: str, camera_schedule: Schedule) -> Schedule:
        """Return the schedule in effect for `kind` on a camera with `camera_schedule`."""
        schedule = self.get_rule(kind).schedule
        return camera_schedule if schedule is None else schedule

    def replace_rule(self, kind: str, **fields: object) -> Self:
        """Return a copy in which the rule of `kind` has the `AlarmRule` values `fields`."""
        rules = self.rules | {kind: AlarmRule.model_validate(dict(self.get_rule(kind)) | fields)}
        return self.model_copy(update={"rules": self._remove_empty_rules(rules)})

    def replace_sensitivity(self, sensitivity: Sensitivity) -> Self:
        """Return a copy in which every kind has `sensitivity`."""
        settings = self.model_copy(update={"sensitivity": sensitivity})
        for kind in self.rules:
            settings = settings.replace_rule(kind, sensitivity=None)
        return settings

    def format_sensitivity(self) -> str:
        """Return the sensitivities in the syntax of `--sensitivity`, such as `normal,fall=high`."""
        overrides = [f"{kind}={rule.sensitivity}" for kind, rule in self.rules.items() if rule.sensitivity]
        return ",".join([self.sensitivity, *overrides])


_EMPTY_RULE = AlarmRule()


def _create_validation_error(key: str, message: str) -> ValidationError:
    """Return an error located at `key`, so that the key's line number can be reported."""
    details = {"error": ValueError(message)}
    return ValidationError.from_exception_data(
        "Settings", [{"type": "value_error", "loc": (key,), "input": None, "ctx": details}]
    )


def _validate_kinds(detection: DetectionSettings) -> DetectionSettings:
    if unknown_kinds := [kind for kind in detection.kinds if kind not in (*RULE_KINDS, *DEFAULT_KINDS)]:
        raise _create_validation_error("kinds", f"{unknown_kinds[0]} is not one of {', '.join(RULE_KINDS)}")
    return detection


def _normalize_case(value: object, key: str = "") -> object:
    """Lowercase the values of `kind`, `kinds`, `sensitivity` and `priority` keys, recursively."""
    if isinstance(value, dict):
        return {child_key: _normalize_case(item, child_key) for child_key, item in value.items()}
    if isinstance(value, list):
        return [_normalize_case(item, key) for item in value]
    if isinstance(value, str) and key == "applies_to":
        return normalize_kind(value)
    is_enum_value = isinstance(value, str) and key in ("kind", "kinds", "sensitivity", "priority")
    return str(value).strip().lower() if is_enum_value else value


ValidatedDetectionSettings = Annotated[
    DetectionSettings, BeforeValidator(_normalize_case), AfterValidator(_validate_kinds)
]


def generate_camera_id() -> str:
    """Return a random ID of 12 hexadecimal digits."""
    return uuid.uuid4().hex[:12]


class Camera(SettingsModel):
    """Configuration of one source: an entry of `cameras`."""

    id: str = Field(default_factory=generate_camera_id, pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """Immutable key of the camera's incidents, password and motion baseline, so that it can be renamed."""
    name: str = Field(min_length=1, max_length=200)
    source: str = Field(min_length=1, max_length=4096)
    """Stream URL or webcam address. The password is stored separately, by `settings.secrets`."""
    main_source: str = Field(default="", max_length=4096)
    """URL of the full-size stream, for evidence. On the host of `source`, it needs no login of its own."""
    shared_login: bool = False
    """Whether the password is stored once for all cameras with the user, host and port of `source`."""
    model: str = ""
    """Empty to use the shared model."""
    armed: bool = True
    send_snapshots: bool = False
    """Whether notifications may include this camera's snapshots."""
    lights_go_out: bool = False
    """Whether a black image is expected, and so gives a notice instead of a fault."""
    instructions: str = Field(default="", max_length=1000)
    """What operators should do when this camera alarms."""
    record_sound: bool = False
    """Whether clips include the sound of `main_source` or, without one, of `source`."""
    watch: ValidatedDetectionSettings = DetectionSettings()
    schedule: Schedule = ()
    """Applies to each kind whose rule sets no schedule."""

    @field_validator("main_source")
    @classmethod
    def _validate_main_source(cls, main_source: str) -> str:
        if (main_source := main_source.strip()) and not _STREAM_PATTERN.match(main_source):
            raise ValueError(f"a main stream's address starts with {'://, '.join(STREAM_SCHEMES)}://")
        return main_source

    @property
    def has_address(self) -> bool:
        """Whether `source` is a stream URL or a webcam address, as opposed to a file path."""
        return bool(_ADDRESS_PATTERN.match(self.source.strip()))


def _validate_address(camera: Camera) -> Camera:
    if not camera.has_address:
        raise _create_validation_error("source", INVALID_ADDRESS_MESSAGE)
    return camera


SavedCamera = Annotated[Camera, AfterValidator(_validate_address)]


DestinationKind = Literal["webhook", "mqtt", "apprise"]
Contact = Literal["first", "second"]


class Destination(SettingsModel):
    """One receiver of notifications."""

    name: str = Field(min_length=1, max_length=80)
    kind: DestinationKind
    """`apprise` covers e-mail and phone push."""
    url: str = Field(default="", max_length=2000, repr=False)
    """Empty if the URL is in the secret store. Any part of a URL may be a token."""
    enabled: bool = True
    contact: Contact = "first"
    """A second contact is notified only of alarms that were not acknowledged in time."""
    faults: bool = True
    """Whether faults are sent too, such as a camera that has gone offline."""
    cameras: tuple[str, ...] = ()
    """IDs or names of the cameras that it is notified of. Empty for all."""
    kinds: tuple[Annotated[str, AfterValidator(normalize_kind)], ...] = ()
    """The alarm types that it is notified of. Empty for all."""
    schedule: Schedule = ()
    """The hours in which it is notified. Empty for always."""
    ca_file: str = ""
    """The certificate of a private authority, for a webhook or broker."""
    topic: str = Field(default="lightanomaly", pattern=r"^[\w-]+(/[\w-]+)*$", max_length=200)
    home_assistant: bool = True
    """Whether an MQTT destination announces its cameras to Home Assistant."""


class NotificationSettings(SettingsModel):
    """The `notifications` table."""

    destinations: tuple[Destination, ...] = Field(default=(), max_length=50)

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        names = [destination.name for destination in self.destinations]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two destinations are named '{duplicate}'")
        return self


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
"""Names of sites and nodes are levels of MQTT topics."""


class FleetSettings(SettingsModel):
    """The `fleet` table: the MQTT broker that connects nodes (`monitor`) and consoles (the window)."""

    broker: str = Field(default="", max_length=2000, repr=False)
    """For example `mqtts://user@host:8883`. Empty disables the fleet connection."""
    password_file: str = ""
    """A file that holds the broker's password. Without one, it comes from the secret store."""
    ca_file: str = ""
    """The certificate of a private authority. Without one, the system's authorities are trusted."""
    site: str = Field(default="site", pattern=NAME_PATTERN)
    """Nodes and consoles are connected if they have the same broker and site."""
    node: str | None = Field(default=None, pattern=NAME_PATTERN)
    """This machine's name on consoles. The default is its host name."""


MAX_RECENT_COUNT = 10


class WindowSettings(SettingsModel):
    """The `window` table: preferences and saved state of the main window."""

    recent: tuple[str, ...] = ()
    """Files and addresses, newest first, without passwords."""
    geometry: str = ""
    come_forward: bool = True
    """Whether the view of a camera is enlarged automatically when it raises an alarm."""
    desktop_notifications: bool = True
    show_analysis: bool = True
    """Whether the SG3I view and the score plot are shown with a camera."""
    second_wall: bool = False
    """Whether the wall is also shown on another monitor."""
    tile_order: tuple[str, ...] = ()
    """Camera IDs in the order of the wall. Other cameras follow them."""

    def add_recent_source(self, source: str) -> "WindowSettings":
        """Return a copy with `source` first in `recent`."""
        recent_sources = (source, *(other for other in self.recent if other != source))
        return self.model_copy(update={"recent": recent_sources[:MAX_RECENT_COUNT]})


SETTINGS_VERSION = 1
MAX_CAMERA_COUNT = 256


class RetentionSettings(SettingsModel):
    """The `retention` table: maximum age and total size of stored incidents."""

    days: float = Field(default=30, ge=1, le=36_500)
    max_gb: float = Field(default=20, gt=0, le=1_000_000)
    training_days: float = Field(default=365, ge=1, le=36_500)
    """Maximum age of the clips that outcomes and marks copy for retraining."""
    training_max_gb: float = Field(default=5, gt=0, le=1_000_000)


class ClipSettings(SettingsModel):
    """The `clips` table: the length and location of incident clips."""

    before_s: float = Field(default=10, ge=0, le=60)
    after_s: float = Field(default=10, ge=0, le=120)
    directory: str = Field(default="", max_length=4096)
    """An existing directory, usually on another disk. Empty for the state directory."""

    @field_validator("directory")
    @classmethod
    def _validate_directory(cls, directory: str) -> str:
        # A path of another system is accepted, so that its backup can be restored. It raises a fault.
        is_absolute = PureWindowsPath(directory).is_absolute() or directory.startswith(("/", "~/", "~\\"))
        if directory and (not is_absolute or "\0" in directory):
            raise ValueError(f"{directory!r} is not an absolute path")
        return directory


class AlarmSettings(SettingsModel):
    """The `alarms` table: escalation, mute and snooze durations."""

    second_contact_after_s: float = Field(default=300, ge=1, le=86_400)
    """How long an alarm may stay unacknowledged before the second contact is notified."""
    mute_s: float = Field(default=900, ge=1, le=8 * 3600)
    snooze_s: float = Field(default=900, ge=1, le=24 * 3600)


class Settings(SettingsModel):
    """Root of the settings file."""

    version: int = SETTINGS_VERSION
    model: str = ""
    """Empty for the shipped default."""
    operator: str = ""
    """Operator name for the audit log. Empty to use the account name."""
    site_name: str = Field(default="", max_length=200)
    """Names the site in reports and exports. Empty to use the host name."""
    start_at_login: bool = False
    watch: ValidatedDetectionSettings = DetectionSettings()
    """Detection settings for files and unsaved streams."""
    alarms: AlarmSettings = AlarmSettings()
    clips: ClipSettings = ClipSettings()
    retention: RetentionSettings = RetentionSettings()
    notifications: NotificationSettings = NotificationSettings()
    fleet: FleetSettings = FleetSettings()
    window: WindowSettings = WindowSettings()
    cameras: tuple[SavedCamera, ...] = Field(default=(), max_length=MAX_CAMERA_COUNT)

    @field_validator("cameras")
    @classmethod
    def _validate_unique_cameras(cls, cameras: tuple[Camera, ...]) -> tuple[Camera, ...]:
        for key in ("name", "id"):
            values = [getattr(camera, key) for camera in cameras]
            if duplicate := next((value for value in values if values.count(value) > 1), None):
                raise ValueError(f"two cameras have the {key} {duplicate}")
        return cameras

    def get_site_name(self) -> str:
        """Return `site_name`, or else the host name."""
        return self.site_name or socket.gethostname()

    def find_camera(self, camera_id: str) -> Camera | None:
        """Return the saved camera with `camera_id`, or None."""
        return next((camera for camera in self.cameras if camera.id == camera_id), None)
