"""Single-agent environments."""
