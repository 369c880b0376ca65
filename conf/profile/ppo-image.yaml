# @package _global_
# PPO on small images, such as a grid of cells.

algorithm:
  gamma: 0.99
  envs: 32
  rollout_steps: 64
  learning_rate: {start: 0.002}
  gae_lambda: 0.9
  epochs: 3
  entropy_weight: 0.01

stop:
  steps: 2000000

evaluation:
  every_steps: 50000
