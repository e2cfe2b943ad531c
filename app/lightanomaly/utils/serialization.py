"""Converts dataclasses to and from dictionaries whose keys are independent of the Python field names.

Every field of a stored or printed dataclass declares its key, as in `end_s: Annotated[float, Key("end_s")]`.
The keys are the format and must not change. The fields can be renamed freely.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Key:
    """The serialized name of a dataclass field, given as its `Annotated` metadata."""

    name: str


def to_dict(instance: Any) -> dict[str, Any]:
    """Return the field values by key. Only a field that is itself a dataclass is converted recursively."""
    values = {key: getattr(instance, name) for key, name in get_field_names(instance.__class__).items()}
    return {key: to_dict(value) if is_dataclass(value) else value for key, value in values.items()}


def from_dict(dataclass_type: type[T], values: Mapping[str, Any]) -> T:
    """Create a `dataclass_type` from values by key, without converting them. Absent keys take defaults.

    Raises:
        TypeError: A key is unknown, or a key without a default is absent.
    """
    field_names = get_field_names(dataclass_type)  # type: ignore[arg-type]
    if unknown_keys := sorted(set(values) - set(field_names)):
        raise TypeError(f"{dataclass_type.__name__} has no field for the keys {unknown_keys}")
    return dataclass_type(**{field_names[key]: value for key, value in values.items()})


@cache
def get_field_names(dataclass_type: type) -> dict[str, str]:
    """Return the Python field name of each key, in declaration order."""
    field_names = {}
    for field in fields(dataclass_type):
        keys = [metadata for metadata in get_args(field.type) if isinstance(metadata, Key)]
        if not keys:
            raise TypeError(f"{dataclass_type.__name__}.{field.name} declares no serialization Key")
        field_names[keys[0].name] = field.name
    return field_names
