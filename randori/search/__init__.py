"""A batched Monte Carlo tree search for any game and any inference function."""
