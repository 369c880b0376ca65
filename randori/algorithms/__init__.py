"""How to act, what a trajectory teaches and what the loss is. No loops and no connections."""
