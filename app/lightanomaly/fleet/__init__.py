"""Nodes and consoles that share cameras and incidents over MQTT."""
