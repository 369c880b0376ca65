# @package _global_
# Proximal policy optimisation with the clipped objective.
defaults:
  - /family/on_policy
  - _self_
  - override /env: gymnasium
  - override /network: mlp

algorithm:
  _target_: ppo
  gamma: 0.98
  # If null, it is 32 for discrete actions and 128 for continuous ones.
  rollout_steps: null
  # The schedule of the learning rate.
  learning_rate: {start: 0.002, end: 0.0, hold: 0.2, until: 1.0, stepped: false}
  # The λ of generalised advantage estimation.
  gae_lambda: 0.9
  # The probability ratio is clipped to the range from 1 − clip to 1 + clip.
  clip: 0.2
  # The number of passes over the steps of each update.
  epochs: 6
  # The number of steps in a minibatch.
  batch_size: 256
  # The norm to which a larger gradient is scaled down.
  max_gradient_norm: 0.5

stop:
  steps: 300000
