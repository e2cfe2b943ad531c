"""The interfaces, commands and state snapshots through which clients use the engine."""
