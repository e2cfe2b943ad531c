"""Reader threads that decode and sample live sources."""
