"""An adapter that makes a game of a PettingZoo environment."""
