"""The Qt application: windows, widgets, background workers and alarm sound."""
