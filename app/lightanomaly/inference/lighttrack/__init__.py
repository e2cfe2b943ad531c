"""LightTrack: a cascade of a person detector, a tracker, an action classifier and per-kind heads."""
