# @package _global_
# PPO with continuous actions and a time limit above 500 steps, as in locomotion.

algorithm:
  gamma: 0.99
  envs: 16
  rollout_steps: 128
  learning_rate: {start: 0.0007}
  gae_lambda: 0.95
  # Through Ray, a record is about one update old, which uses up a part of this range.
  clip: 0.3
  epochs: 10

stop:
  steps: 1000000

evaluation:
  every_steps: 50000
