"""REINFORCE, actor-critic and PPO."""
