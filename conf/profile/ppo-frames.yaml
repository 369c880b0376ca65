# @package _global_
# PPO on images of at least 36 by 36 pixels, with the settings that are usual for Atari.

algorithm:
  gamma: 0.99
  rollout_steps: 128
  learning_rate: {start: 0.00025}
  gae_lambda: 0.95
  clip: 0.1
  epochs: 4
  entropy_weight: 0.01

stop:
  steps: 10000000

evaluation:
  every_steps: 200000
  episodes: 8
