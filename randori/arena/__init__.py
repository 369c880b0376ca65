"""Players, matches, ratings and evaluation episodes."""
