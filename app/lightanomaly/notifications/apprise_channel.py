"""Sends e-mail and phone push through Apprise, and tracks delivery for each recipient."""

import logging
import re
from typing import Any
from urllib.parse import unquote

from lightanomaly.notifications.channels import NotificationChannel
from lightanomaly.notifications.payload import DeliveryError, Notification
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.hashing import hash_bytes


class AppriseChannel(NotificationChannel):
    """Transport to one Apprise URL, which may name several recipients."""

    def __init__(self, url: str) -> None:
        import apprise
        from apprise.plugins.email import NotifyEmail

        self._url = url
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="LightAnomaly", async_mode=False))
        # Pass a list, so that Apprise does not split the URL at commas or spaces.
        if not self._apprise.add([url]):
            raise UserError("Apprise does not understand the address; one for e-mail starts mailtos://")
        self._service: Any = self._apprise[0]
        if isinstance(service := self._service, NotifyEmail):
            # A refused copy would fail a message that its main recipient got, so each gets its own message.
            copy_addresses = (service.cc | service.bcc) - {address for _, address in service.targets}
            service.targets += [(False, address) for address in sorted(copy_addresses)]
            service.cc, service.bcc = set(), set()
            service.request_rate_per_sec = 0  # By default, Apprise sleeps 5.5 s between two alarms.

    def send_message(self, notification: Notification, snapshot: bytes | None, delivered: set[str]) -> None:
        """Send the title and body as plain text, with the snapshot as an attachment."""
        from apprise import NotifyFormat, NotifyType
        from apprise.attachment.memory import AttachMemory

        service = self._service
        if snapshot and not service.attachment_support:
            raise DeliveryError("the service takes no attachments")

        def hash_recipient(key: object, per_message: bool) -> str:
            return hash_bytes(repr(service._slot(key, per_message)).encode(), 16)  # A key may be a token.

        # Services report each recipient to these methods, but Apprise's own record lasts for only one call.
        service.is_delivered = lambda key, per_message=False: hash_recipient(key, per_message) in delivered
        service.mark_delivered = lambda key, per_message=False: delivered.add(
            hash_recipient(key, per_message)
        )
        result = self._apprise.notify(
            title=notification.title,
            body=notification.body,
            body_format=NotifyFormat.TEXT,
            notify_type=NotifyType.INFO if notification.type == "recovered" else NotifyType.FAILURE,
            attach=AttachMemory(snapshot, name="snapshot.jpg", mimetype="image/jpeg") if snapshot else None,
            log_level=logging.WARNING,
        )
        if not result:
            error_message = next((entry.message for entry in result.logs()), "the service did not accept it")
            raise DeliveryError(self._redact_secrets(error_message))

    def _redact_secrets(self, text: str) -> str:
        """Remove every part of the URL from `text`, except the e-mail recipients that Apprise names."""
        if match := re.fullmatch(
            r'Sending email to "(\S+)" failed\.|SMTP recipient (\S+) was refused.*', text
        ):
            return f"the mail server refused the message for {match[1] or match[2]}"
        after_scheme = self._url.partition("://")[2]
        tokens = {
            token for form in (after_scheme, unquote(after_scheme)) for token in re.split(r"[/:@?&=]", form)
        }
        for token in sorted(filter(None, tokens), key=len, reverse=True):
            text = re.sub(
                rf"(?<![^\W_]){re.escape(token)}(?![^\W_])" if len(token) < 4 else re.escape(token), "…", text
            )
        return text[:300]
