"""Commands accepted by the engine. They serialize to JSON, and their field names are fleet protocol keys."""

from typing import Annotated, Literal

from pydantic import Field

from lightanomaly.access.permissions import Role
from lightanomaly.incidents.models import FrozenModel, Incident, Verdict
from lightanomaly.settings.schema import Camera, DetectionSettings

MAX_NOTE_LENGTH = 10_000


class BaseCommand(FrozenModel):
    """Base class of all commands. The `do` field of each subclass is the type discriminator."""

    by: str = ""
    """Actor recorded in the audit log. Empty means the local operator."""
    role: Role | None = None
    """The role that the sending process has verified for `by`. None if `by` has not signed in."""


class CameraCommand(BaseCommand):
    """Base class of commands that target one camera or open file."""

    camera_id: str


class IncidentCommand(BaseCommand):
    """Base class of commands that target one incident."""

    incident_id: str


class SaveCamera(BaseCommand):
    """Add a camera, or update the one with the same ID. A password in its URL goes to the secret store."""

    do: Literal["save_camera"] = "save_camera"
    camera: Camera
    password: str | None = Field(default=None, repr=False)
    """None keeps the stored password."""


class SaveCameras(BaseCommand):
    """Save several cameras as `SaveCamera` does. If one is rejected, none is saved."""

    do: Literal["save_cameras"] = "save_cameras"
    cameras: tuple[Camera, ...] = Field(repr=False)
    password: str | None = Field(default=None, repr=False)


class RemoveCamera(CameraCommand):
    """Close a file or stream and delete it from the settings if it is saved. Its incidents are kept."""

    do: Literal["remove_camera"] = "remove_camera"


class ConfigureDetection(CameraCommand):
    """Replace the detection settings of one source."""

    do: Literal["configure"] = "configure"
    watch: DetectionSettings


class SetModel(BaseCommand):
    """Switch the model of one camera, or the shared model."""

    do: Literal["set_model"] = "set_model"
    model: str
    """Model name or bundle directory. Empty selects the default model or, with `camera_id`, the shared one.
    """
    camera_id: str | None = None
    """None sets the shared model, used by every camera without a model of its own."""


class SetArmed(BaseCommand):
    """Arm or disarm cameras."""

    do: Literal["arm"] = "arm"
    armed: bool = True
    camera_id: str | None = None
    """None applies to all live cameras."""


class SnoozeCamera(CameraCommand):
    """Suppress a camera's alarms for `seconds`. None uses the configured duration; 0 cancels the snooze."""

    do: Literal["snooze"] = "snooze"
    seconds: float | None = Field(default=None, ge=0, le=24 * 3600)


class SnoozeKind(CameraCommand):
    """Suppress one kind on a camera. `seconds` is as in `SnoozeCamera`.

    It is a separate command, so that an older node rejects it instead of snoozing every kind.
    """

    do: Literal["snooze_kind"] = "snooze_kind"
    kind: str
    seconds: float | None = Field(default=None, ge=0, le=24 * 3600)


class MuteAlarms(BaseCommand):
    """Mute alarm sounds for `seconds`. None uses the configured duration; 0 cancels the mute."""

    do: Literal["mute"] = "mute"
    seconds: float | None = Field(default=None, ge=0, le=8 * 3600)


class FitMotionBaseline(CameraCommand):
    """Fit the camera's motion baseline to the videos in `folder`. None resets the baseline."""

    do: Literal["teach"] = "teach"
    folder: str | None


class SetPlaying(CameraCommand):
    """Play or pause a file. Playing at the end of the file restarts it."""

    do: Literal["play"] = "play"
    playing: bool = True


class SeekPlayback(CameraCommand):
    """Seek a file to the media time `time_s`."""

    do: Literal["seek"] = "seek"
    time_s: float


class StepFrames(CameraCommand):
    """Pause a file and advance by `frames` frames; a negative value steps backward."""

    do: Literal["step"] = "step"
    frames: int = 1


class SetSpeed(CameraCommand):
    """Set the playback speed of a file, as a multiple of real time."""

    do: Literal["speed"] = "speed"
    speed: float = Field(ge=0.1, le=64)


class RaiseTestAlarm(BaseCommand):
    """Raise an alarm of kind "test", which is not stored and triggers no notification."""

    do: Literal["test_alarm"] = "test_alarm"


class AcknowledgeIncident(IncidentCommand):
    """Acknowledge an incident, which removes it from the alarm queue."""

    do: Literal["acknowledge"] = "acknowledge"


class SetVerdict(IncidentCommand):
    """Set an incident's verdict, append a note, or both. A field that is None has no effect."""

    do: Literal["judge"] = "judge"
    verdict: Verdict | None = None
    added_note: str | None = Field(default=None, max_length=MAX_NOTE_LENGTH)
    note: str | None = Field(default=None, max_length=MAX_NOTE_LENGTH)
    """The whole text of the notes, which fleet peers before 0.6.0 send and store instead of `added_note`."""

    def get_added_note(self, incident: Incident) -> str:
        """Return the text to append to the notes of `incident`."""
        return self.added_note or (self.note or "").removeprefix(incident.note)


class CloseIncident(IncidentCommand):
    """Close an acknowledged incident, or reopen it."""

    do: Literal["close_incident"] = "close_incident"
    closed: bool = True


class LockIncident(IncidentCommand):
    """Lock an incident against deletion and retention, or unlock it."""

    do: Literal["lock"] = "lock"
    locked: bool = True


class DeleteIncident(IncidentCommand):
    """Delete an unlocked incident with its snapshot and clip."""

    do: Literal["delete_incident"] = "delete_incident"


class AcknowledgeFault(BaseCommand):
    """Silence a fault, which stays listed until it clears. For "moved", also accept the new view."""

    do: Literal["acknowledge_fault"] = "acknowledge_fault"
    fault_id: str


class AcceptView(CameraCommand):
    """Make the current view the reference, even if it is soft or partly hidden. A blank view is ignored."""

    do: Literal["accept_view"] = "accept_view"


Command = Annotated[
    SaveCamera
    | SaveCameras
    | RemoveCamera
    | ConfigureDetection
    | SetModel
    | SetArmed
    | SnoozeCamera
    | SnoozeKind
    | MuteAlarms
    | FitMotionBaseline
    | SetPlaying
    | SeekPlayback
    | StepFrames
    | SetSpeed
    | RaiseTestAlarm
    | AcknowledgeIncident
    | SetVerdict
    | CloseIncident
    | LockIncident
    | DeleteIncident
    | AcceptView
    | AcknowledgeFault,
    Field(discriminator="do"),
]
