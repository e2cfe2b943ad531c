"""Whether a bundle's alarms can be verified on this machine, and the messages for when they are not."""

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.verifier.verifier import has_verifier
from lightanomaly.inference.verifier.weights import is_installed

FALLBACK_MESSAGE = "the first stage alarms alone, so expect more false alarms"
MISSING_WEIGHTS_MESSAGE = f"the verifier is not installed: {FALLBACK_MESSAGE}. Run `lightanomaly setup`"


def can_verify(bundle: Bundle) -> bool:
    """Return whether `bundle` has verifier heads and the backbones are installed."""
    return has_verifier(bundle) and is_installed()


def is_missing_weights(bundle: Bundle) -> bool:
    """Return whether `bundle` has verifier heads but the backbones are not installed."""
    return has_verifier(bundle) and not is_installed()


def format_verifier_failure(error_message: str) -> str:
    """Return the message for candidates that were not verified because of `error_message`."""
    return f"the verifier is unavailable ({error_message}): {FALLBACK_MESSAGE}"
