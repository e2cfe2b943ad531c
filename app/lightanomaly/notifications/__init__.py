"""Outbound notifications (webhook, MQTT, Apprise) and local alarm sounds."""
