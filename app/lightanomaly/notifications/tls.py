"""Creates the TLS context that verifies webhooks and brokers."""

import ssl
from pathlib import Path

from lightanomaly.utils.errors import UserError


def create_tls_context(ca_file: str) -> ssl.SSLContext:
    """Create a context that trusts only `ca_file` or, if it is empty, the system and certifi CAs."""
    import certifi

    try:
        context = ssl.create_default_context(cafile=Path(ca_file).expanduser() if ca_file else None)
    except OSError:
        raise UserError(f"{ca_file} is missing, unreadable or not a certificate in PEM form") from None
    if not ca_file:
        context.load_verify_locations(certifi.where())
    # Python 3.13 sets this flag, which rejects a private CA that lacks the key usage extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
