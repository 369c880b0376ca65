"""Starts a run's Redis server, and persists its replay stream."""
