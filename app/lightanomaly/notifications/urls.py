"""Stores destination URLs in the secret store. Any part of a URL may be a secret token."""

from lightanomaly.settings.schema import Destination
from lightanomaly.settings.secrets import get_secret, set_secret
from lightanomaly.utils.errors import UserError


def _get_secret_name(destination: Destination) -> str:
    return f"notification/{destination.name}"


def get_destination_url(destination: Destination) -> str:
    """Return the destination's URL from the settings or the secret store. May block on the keyring."""
    if url := destination.url or get_secret(_get_secret_name(destination)):
        return url.strip()
    raise UserError("no address is stored for it")


def store_url(destination: Destination) -> Destination:
    """Move the URL to the secret store and return the destination without it."""
    if destination.url:
        set_secret(_get_secret_name(destination), destination.url)
    return destination.model_copy(update={"url": ""})


def delete_url(destination: Destination) -> None:
    """Delete the destination's URL from the secret store."""
    set_secret(_get_secret_name(destination), None)
