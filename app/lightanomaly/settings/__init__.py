"""Settings schema and storage, secrets, and the locations of state directories."""
