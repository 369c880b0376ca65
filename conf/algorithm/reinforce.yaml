# @package _global_
# REINFORCE: the policy gradient weighted by the reward to go, with no critic.
defaults:
  - /family/policy_gradient
  - _self_
  - override /env: gymnasium
  - override /network: mlp

algorithm:
  # Without a critic, a larger learning rate can converge early to a poor policy.
  learning_rate: {start: 0.0007}

flow:
  # A whole return depends on later actions, which the importance weights do not correct.
  max_lag: 4
