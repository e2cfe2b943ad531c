"""The Live page: the camera grid, the camera detail view and the alarm list."""
