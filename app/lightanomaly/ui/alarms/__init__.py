"""Alarm and fault indicators: banners, the always-on-top popup, sound and the tray icon."""
