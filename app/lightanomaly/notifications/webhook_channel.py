"""Posts notifications as JSON over HTTP or HTTPS."""

import base64
from pathlib import Path
from typing import Any

import requests

from lightanomaly import __version__
from lightanomaly.notifications.channels import DELIVERY_TIMEOUT_S, NotificationChannel
from lightanomaly.notifications.network_errors import describe_network_error
from lightanomaly.notifications.payload import DeliveryError, Notification
from lightanomaly.notifications.tls import create_tls_context
from lightanomaly.settings.schema import Destination
from lightanomaly.utils.url import Url


class _TlsAdapter(requests.adapters.HTTPAdapter):
    """Makes Requests verify with `create_tls_context`, directly and through a proxy."""

    def __init__(self, ca_file: str) -> None:
        super().__init__()
        self._tls_context = create_tls_context(ca_file)

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host_parameters, pool_options = super().build_connection_pool_key_attributes(*arguments, **options)
        return host_parameters, {**pool_options, "ssl_context": self._tls_context}


class WebhookChannel(NotificationChannel):
    """Transport to one webhook. It uses the proxy of the environment."""

    def __init__(self, destination: Destination, url: str) -> None:
        self._url = Url.parse(url, is_standard_preferred=True).require_scheme(("https", "http"))
        self._ca_path = str(Path(destination.ca_file).expanduser()) if destination.ca_file else None
        self._session = requests.Session()
        self._session.mount("https://", _TlsAdapter(destination.ca_file))

    def send_message(self, notification: Notification, snapshot: bytes | None, delivered: set[str]) -> None:
        """POST the payload, with the snapshot in base64."""
        url = self._url
        # Pass bytes, because Requests rejects a str password outside Latin-1.
        basic_auth = requests.auth.HTTPBasicAuth(url.user.encode(), url.password.encode())
        snapshot_fields = {"snapshot_jpeg": base64.b64encode(snapshot).decode()} if snapshot else {}
        try:
            with self._session.post(
                url.replace_login().text,
                json=notification.build_payload() | snapshot_fields,
                headers={"Idempotency-Key": notification.id, "User-Agent": f"LightAnomaly/{__version__}"},
                auth=basic_auth if url.user else None,
                verify=self._ca_path or True,
                timeout=DELIVERY_TIMEOUT_S,
                allow_redirects=False,  # Snapshots go only to the configured URL.
                stream=True,  # The response body is never read.
            ) as response:
                status = response.status_code
        except (OSError, ValueError) as error:
            raise DeliveryError(describe_network_error(error)) from None
        if not 200 <= status < 300:
            hint = ": wrong login or token" if status in (401, 403) else ""
            hint = ": use the address that it redirects to" if 300 <= status < 400 else hint
            raise DeliveryError(f"the server answered with status {status}{hint}")

    def close(self) -> None:
        """Close the connection pool."""
        self._session.close()
