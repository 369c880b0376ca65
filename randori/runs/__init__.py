"""The run directory: its config, checkpoints, replay archive, metrics and mirror."""
