"""Fine-tunes LightTrack, trains LightAnomalyNet, and compares and calibrates the results."""
