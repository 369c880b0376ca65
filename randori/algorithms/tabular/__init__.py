"""Q-learning, Sarsa and Expected Sarsa, on a table."""
