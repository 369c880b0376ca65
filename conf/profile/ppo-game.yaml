# @package _global_
# PPO on a game.
defaults:
  - game
  - _self_

algorithm:
  rollout_steps: 32
  learning_rate: {start: 0.002, hold: 0.6}
  gae_lambda: 0.5
  epochs: 2
