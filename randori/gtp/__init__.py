"""A PLAYER as a GTP 2 engine."""
