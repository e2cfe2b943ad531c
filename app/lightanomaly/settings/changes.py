"""Describes the differences between two settings objects, without their secrets."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from lightanomaly.utils.url import redact_text
from lightanomaly.utils.url_secrets import SECRET_MASK

_SECRET_KEYS = ("url",)
"""Any part of a destination's URL may be a token."""


def describe_changes(before: BaseModel, after: BaseModel) -> str:
    """Return `key: old → new` for each differing value, joined by semicolons. Empty if none differs."""
    return "; ".join(_iter_changes("", before.model_dump(mode="json"), after.model_dump(mode="json")))


def _iter_changes(path: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    old_children, new_children = _get_children(old), _get_children(new)
    if old_children is None or new_children is None:
        old_text, new_text = (_format_value(path, value) for value in (old, new))
        yield f"{path}: {old_text} → {new_text}"
        return
    if old_children == new_children and old_children:
        yield f"{path}: reordered"
    for key in old_children | new_children:
        yield from _iter_changes(f"{path}.{key}".lstrip("."), old_children.get(key), new_children.get(key))


def _get_children(value: Any) -> dict[str, Any] | None:
    """Return the members of a table or of an array of tables, by key, name or index; None for a scalar."""
    if value is None or isinstance(value, dict):
        return value or {}
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return None
    named_items = {item["name"]: item for item in value if item.get("name")}
    return named_items if len(named_items) == len(value) else {str(n): v for n, v in enumerate(value, 1)}


def _format_value(path: str, value: Any) -> str:
    if value is None:
        return "unset"
    if value and path.rpartition(".")[2] in _SECRET_KEYS:
        return SECRET_MASK
    if isinstance(value, str):
        return redact_text(value) or '""'
    return json.dumps(value, ensure_ascii=False)
