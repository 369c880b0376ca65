# @package _global_
# PPO on a game whose tree can be enumerated.
defaults:
  - small_game
  - _self_

algorithm:
  rollout_steps: 8
  gae_lambda: 0.5
  epochs: 1
  batch_size: 4096
