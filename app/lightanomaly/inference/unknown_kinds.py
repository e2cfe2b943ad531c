"""Finds kind names in the detection settings that are neither built in nor trained."""

from difflib import get_close_matches

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.registry import list_models
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.vision.kinds import DEFAULT_KINDS, RULE_KINDS


def describe_unknown_kinds(settings: DetectionSettings, bundle: Bundle) -> str:
    """Return an error message for the unknown kinds in `settings`; empty if there are none.

    The kinds of other registered models are valid, because their settings are kept across a model switch.
    """
    keys_by_kind = {
        **{kind: "a zone's applies_to" for zone in settings.zones for kind in zone.applies_to},
        **dict.fromkeys(settings.kinds_off, "kinds_off"),
        **dict.fromkeys(settings.rules, "rules"),
    }
    known_kinds = [*DEFAULT_KINDS, *RULE_KINDS, *bundle.manifest.kinds]
    # Listing the models is slow, so it is skipped for ordinary settings.
    if keys_by_kind.keys() - known_kinds:
        known_kinds += [
            kind for model in list_models() if model.bundle for kind in model.bundle.manifest.kinds
        ]
    return "; ".join(
        f"No model has the alarm type {kind}, so its entry in {key} has no effect"
        + "".join(f" (did you mean {match}?)" for match in get_close_matches(kind, known_kinds, n=1))
        for kind, key in keys_by_kind.items()
        if kind not in known_kinds
    )
