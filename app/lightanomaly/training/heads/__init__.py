"""Fine-tunes the LightTrack scoring heads on local footage, in NumPy."""
