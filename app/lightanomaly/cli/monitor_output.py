"""Text and JSON output of `monitor`."""

import contextlib
import io
import json
import logging
import math
import sys
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import get_args

from lightanomaly.cli.terminal_text import replace_control_characters
from lightanomaly.incidents.dispatcher import EventListener, IncidentChange
from lightanomaly.incidents.models import (
    SEVERITY_NAMES,
    CameraHealth,
    Fault,
    HealthChange,
    Incident,
    get_utc_now,
)
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.scan.result import format_percent
from lightanomaly.utils.url import redact_text


class _RedactingFormatter(logging.Formatter):
    """Formats a log record as one line, with credentials removed."""

    def format(self, record: logging.LogRecord) -> str:
        return redact_text(f"lightanomaly: {record.getMessage()}")


class MonitorOutput(EventListener):
    """Prints incidents, camera states and faults as they occur. Safe to call from any thread."""

    receives_file_incidents = True

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._lock = threading.Lock()
        self._fitting_camera_ids: set[str] = set()
        if isinstance(sys.stdout, io.TextIOWrapper):
            # An unencodable name must not suppress an alarm line.
            sys.stdout.reconfigure(errors="backslashreplace")

    def create_log_handler(self) -> logging.Handler:
        """Return a handler that prints one line for each record. Tracebacks go only to the log file."""
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(_RedactingFormatter())
        return handler

    def on_incident_changed(self, change: IncidentChange, incident: Incident, snapshot: bytes | None) -> None:
        """Print a new alarm, or the escalation of a fall after which the person stayed down."""
        if change not in ("raised", "stayed_down"):
            return
        timestamp = incident.at if change == "raised" else get_utc_now()
        fields = {"camera": incident.camera_name, "kind": incident.kind, "at": format_utc(timestamp)}
        extra_fields = {
            "score": round(incident.score, 3),
            "id": incident.id,
            "severity": SEVERITY_NAMES[incident.severity],
            "priority": incident.effective_priority,
            "zone": incident.zone or None,
        }
        description = incident.kind if change == "raised" else "still down after a fall"
        description += f" in {incident.zone}" if incident.zone else ""
        text = f"ALARM  {incident.camera_name}: {description} ({incident.score:.2f})"
        self._print_line(
            {"type": "incident" if change == "raised" else change, **fields, **extra_fields}, text, timestamp
        )

    def on_health_changed(self, change: HealthChange) -> None:
        """Print a camera's new state. In JSON mode, an offline camera is also reported on standard error."""
        fields = {"camera": change.camera_name, "state": change.state, "at": format_utc(change.at)}
        text = f"{change.camera_name}: {change.state}" + (f" ({change.cause})" if change.cause else "")
        self._print_line({"type": "health", **fields, "cause": change.cause or None}, text, change.at)
        if self._as_json and change.state == "offline":
            self.print_error(text)

    def on_fault_changed(self, fault: Fault, active: bool) -> None:
        """Print a fault or its end, except for the faults that are already printed as camera states."""
        if fault.kind in get_args(CameraHealth) or (fault.quiet and not active):
            return
        timestamp = fault.since if active else get_utc_now()
        label = "notice" if fault.quiet else "fault"
        fields = {
            "camera": fault.camera_name or None,
            "kind": fault.kind,
            "active": active,
            "at": format_utc(timestamp),
        }
        camera_prefix = f"{fault.camera_name}: " if fault.camera_name else ""
        text = (
            f"{label.upper()}  {camera_prefix}{fault.message}"
            if active
            else f"{camera_prefix}fault over: {fault.kind}"
        )
        self._print_line({"type": label, **fields, "message": fault.message}, text, timestamp)

    def print_baseline_progress(self, cameras: Iterable[CameraSnapshot]) -> None:
        """Print when a camera starts or finishes fitting its motion baseline. JSON has this in `stats`."""
        for camera in () if self._as_json else cameras:
            if (note := _format_baseline_progress(camera)) and camera.id not in self._fitting_camera_ids:
                self._fitting_camera_ids.add(camera.id)
                self._print_line({}, f"NOTICE  {camera.name}: {note}, and raises nothing yet", get_utc_now())
            elif camera.learned == 1 and camera.id in self._fitting_camera_ids:
                self._fitting_camera_ids.remove(camera.id)
                self._print_line({}, f"{camera.name}: unusual has learned the scene", get_utc_now())

    def print_stats(self, cameras: Iterable[CameraSnapshot]) -> None:
        """Print each camera's analysis rate, dropped frames and latency."""
        line = "{name}: {analysed_hz:.1f} steps a second, {dropped} dropped, 95% within {lag_p95_s:.2f} s"
        rows, lines = [], []
        for camera in cameras:
            row = {
                "name": camera.name,
                "analysed_hz": round(camera.analysed_hz, 2),
                "dropped": camera.dropped,
                "lag_p95_s": round(camera.lag_p95_s, 3),
            }
            if camera.learned is not None:
                row["unusual_learned"] = math.floor(camera.learned * 1000) / 1000
            rows.append(row)
            lines.append("; ".join(filter(None, (line.format(**row), _format_baseline_progress(camera)))))
        self._print_line({"type": "stats", "cameras": rows}, "\n".join(lines))

    def print_error(self, text: str) -> None:
        """Print one line to standard error."""
        with contextlib.suppress(OSError):
            print(replace_control_characters(f"lightanomaly: {text}"), file=sys.stderr, flush=True)

    def _print_line(self, fields: dict[str, object], text: str, timestamp: datetime | None = None) -> None:
        text = f"{timestamp.astimezone():%Y-%m-%d %H:%M:%S}  {text}" if timestamp else text
        # Monitoring continues if the output pipe is closed.
        with self._lock, contextlib.suppress(OSError):
            if line := json.dumps(fields) if self._as_json else replace_control_characters(text):
                sys.stdout.write(line + "\n")
                sys.stdout.flush()


def _format_baseline_progress(camera: CameraSnapshot) -> str:
    if camera.learned is None or camera.learned == 1:
        return ""
    return f"unusual is still learning ({format_percent(camera.learned)})"


def format_utc(timestamp: datetime) -> str:
    """Return `timestamp` as JSON output gives it: ISO 8601 in UTC, with milliseconds."""
    return timestamp.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
