# @package _global_
# One-step actor-critic: the policy gradient weighted by the TD residual.
defaults:
  - /family/policy_gradient
  - _self_
  - override /env: gymnasium
  - override /network: mlp

algorithm:
  # Of the six weights, this one has the lowest gradient variance on CartPole.
  weight: td_residual
  whole_episodes: false

stop:
  steps: 300000
