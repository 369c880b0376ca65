# @package _global_
# PPO on a game with large observations or many actions.
defaults:
  - large_game
  - _self_

algorithm:
  rollout_steps: 64
  learning_rate: {start: 0.0005}
  epochs: 2
