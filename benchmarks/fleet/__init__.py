"""Measures the window as the console of many simulated nodes, through a real MQTT broker."""
