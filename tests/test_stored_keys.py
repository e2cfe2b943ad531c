"""Pins the keys and enumerated values of the stored, printed and transmitted formats.

Removing or renaming one breaks users' data or programs. After adding one, rewrite the pinned lists with
`python -m tests.test_stored_keys`, and check that the diff only adds lines.
"""

import json
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import TypeAdapter

from lightanomaly.access.account_store import AccountFile
from lightanomaly.cli import doctor_checks
from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.directory_layout import ClassName
from lightanomaly.datasets.issues import ValidationIssue
from lightanomaly.datasets.validation import ClassSummary
from lightanomaly.fleet.protocol import CONSOLE_MESSAGE_ADAPTER, NODE_MESSAGE_ADAPTER
from lightanomaly.fleet.replica_store import NodeRegistry
from lightanomaly.incidents.models import Incident
from lightanomaly.inference.bundle import Manifest
from lightanomaly.inference.lighttrack.heads import Head
from lightanomaly.inference.lighttrack.replay_file import ReplayBuffer
from lightanomaly.notifications.payload import Notification
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.store import ScanOutcome
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.settings.schema import Settings
from lightanomaly.training.comparison import ModelComparison
from lightanomaly.training.progress import TrainingProgress
from lightanomaly.utils.serialization import Key, from_dict, get_field_names, to_dict
from lightanomaly.video.file.metadata import VideoMetadata
from lightanomaly.video.file.read_report import ReadReport

PINNED_KEYS_PATH = Path(__file__).parent / "data" / "stored_keys.json"
FORMATS = {
    "settings": Settings,
    "operators": AccountFile,
    "incident": Incident,
    "notification": Notification,
    "bundle manifest": Manifest,
    "bundle head": Head,
    "bundle replay buffer": ReplayBuffer,
    "fleet roster": NodeRegistry,
    "fleet message from a node": NODE_MESSAGE_ADAPTER,
    "fleet message from a console": CONSOLE_MESSAGE_ADAPTER,
    "review scan parameters": ScanParameters,
    "review video": VideoMetadata,
    "review chunk": ChunkResult,
    "review read report": ReadReport,
    "review scan outcome": ScanOutcome,
    "review event": RecordingEvent,
    "doctor check": doctor_checks.CheckResult,
    "train class": ClassSummary,
    "train class name": ClassName,
    "train clip": LabeledClip,
    "train problem": ValidationIssue,
    "train progress": TrainingProgress,
    "train comparison": ModelComparison,
}


def iterate_key_paths(schema, definitions, path=""):
    """Yield the dotted path of every property in a JSON schema, and `path=value` for enumerated values."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    properties = schema.get("properties", {})
    # The members of a tagged union are told apart by their tag, since class names may change.
    path += "".join(f"[{key}={value['const']}]" for key, value in properties.items() if "const" in value)
    for key, child in properties.items():
        yield f"{path}.{key}"
        yield from iterate_key_paths(child, definitions, f"{path}.{key}")
    children = [child for key in ("anyOf", "oneOf", "prefixItems") for child in schema.get(key, ())]
    for child in [*children, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(child, dict):
            yield from iterate_key_paths(child, definitions, path)


def list_keys(format_type):
    if is_dataclass(format_type):
        return sorted(get_field_names(format_type))
    schema = (format_type if isinstance(format_type, TypeAdapter) else TypeAdapter(format_type)).json_schema()
    return sorted(set(iterate_key_paths(schema, schema.get("$defs", {}))))


@pytest.mark.parametrize("name", FORMATS)
def test_format_has_the_pinned_keys(name):
    assert list_keys(FORMATS[name]) == json.loads(PINNED_KEYS_PATH.read_text())[name]


@dataclass
class Sample:
    duration_s: Annotated[float, Key("length")]
    label: Annotated[str, Key("name")] = ""


def test_dataclass_is_serialized_under_its_keys_and_not_its_field_names():
    assert to_dict(Sample(1.5, "fall")) == {"length": 1.5, "name": "fall"}
    assert from_dict(Sample, {"length": 1.5}) == Sample(1.5)
    with pytest.raises(TypeError, match="duration_s"):
        from_dict(Sample, {"duration_s": 1.5})


def test_dataclass_field_without_a_key_is_rejected():
    @dataclass
    class Unkeyed:
        row_count: int

    with pytest.raises(TypeError, match=r"Unkeyed\.row_count"):
        to_dict(Unkeyed(1))


if __name__ == "__main__":
    keys = {name: list_keys(format_type) for name, format_type in FORMATS.items()}
    PINNED_KEYS_PATH.write_text(json.dumps(keys, indent=1) + "\n")
